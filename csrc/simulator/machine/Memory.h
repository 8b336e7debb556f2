/// What a kernel's pointers can reach.
#pragma once

#include <c10/util/DimVector.h>

#include <stdexcept>

#include "simulator/machine/OnChip.h"

namespace openreg::machine {

/// As in `(3, 0, 0)`.
std::string describe(const Coordinates& program);

/// Who has done something. The lane is named only in a language that has threads.
struct Agent {
  Coordinates program;
  std::optional<int32_t> lane;
};

/// As in "program (3, 0, 0)", or "block (3, 0, 0), thread (7, 0, 0)".
std::string describe(const Program& program, const Agent& agent);

/// Above its address, a pointer has a tag for its origin, which is one more than the index of the
/// parameter that it came from, or zero if it was made from an integer. The tags lie far apart, so
/// an offset that is large enough to reach them gives one of no origin.
constexpr int kAddressBits = 48;
constexpr uint16_t kTagStep = 40503; ///< 2^16 over the golden ratio.
constexpr uint16_t kInverseOfTagStep = 30599;
static_assert(static_cast<uint16_t>(uint32_t{kTagStep} * kInverseOfTagStep) == 1);

constexpr int64_t tagged(int64_t address, size_t origin) {
  return address | static_cast<int64_t>(origin * kTagStep << kAddressBits);
}

constexpr int64_t addressOf(int64_t pointer) {
  return pointer & ((int64_t{1} << kAddressBits) - 1);
}

/// A tensor that was passed to a kernel. Addresses are the device's.
struct Buffer {
  bool isTensor = false;
  int64_t begin = 0; ///< Of its storage.
  int64_t end = 0;
  int64_t first = 0; ///< Of its first element.
  int64_t itemSize = 1;
  c10::DimVector sizes;
  c10::DimVector strides;
  char* data = nullptr; ///< Where the host finds its storage.

  bool holds(int64_t address, int64_t size) const {
    return begin <= address && address + size <= end;
  }
};

/// What a launch gives to all of its programs.
struct Arguments {
  Coordinates grid;
  int64_t residentPrograms = 0; ///< How many the card holds at once, or zero for any count.
  std::vector<int64_t> words; ///< The bits of each parameter.
  std::vector<Buffer> buffers; ///< By origin. Empty for all but tensors.

  size_t originOf(int64_t pointer) const {
    return static_cast<uint16_t>(
        (static_cast<uint64_t>(pointer) >> kAddressBits) * kInverseOfTagStep);
  }

  /// Whether it lies beyond all addresses, so that `originOf` means nothing.
  bool isWild(int64_t pointer) const {
    const size_t origin = originOf(pointer);
    return origin != 0 && (origin >= buffers.size() || !buffers[origin].isTensor);
  }
};

/// A failure that on a GPU would end the context.
struct Fault : std::runtime_error {
  Fault(int code, std::string summary, const std::string& details)
      : std::runtime_error(details), code(code), summary(std::move(summary)) {}

  int code; ///< CUDA's.
  std::string summary; ///< CUDA's.
};

/// An element of `size` bytes. A short one has zeros above it.
inline Word loadWord(const char* data, int64_t size) {
  switch (size) {
    case sizeof(uint8_t):
      return *reinterpret_cast<const uint8_t*>(data);
    case sizeof(uint16_t):
      return *reinterpret_cast<const uint16_t*>(data);
    case sizeof(int32_t):
      return *reinterpret_cast<const int32_t*>(data);
    default:
      return *reinterpret_cast<const int64_t*>(data);
  }
}

inline void storeWord(char* data, int64_t size, Word word) {
  switch (size) {
    case sizeof(uint8_t):
      *data = static_cast<char>(word);
      break;
    case sizeof(uint16_t):
      *reinterpret_cast<uint16_t*>(data) = static_cast<uint16_t>(word);
      break;
    case sizeof(int32_t):
      *reinterpret_cast<int32_t*>(data) = static_cast<int32_t>(word);
      break;
    default:
      *reinterpret_cast<int64_t*>(data) = word;
  }
}

class Memory {
 public:
  Memory(const Arguments& arguments, OnChipMemory& onChip);

  /// Where the host finds the bytes, or null if they are not all mapped. As on a GPU, they need not
  /// belong to the tensor that the pointer came from.
  char* find(int64_t pointer, int64_t size) {
    const size_t origin = arguments_.originOf(pointer);
    if (origin < ranges_.size() && ranges_[origin].holds(pointer, size)) {
      return ranges_[origin].translate(pointer);
    }
    return isOnChip(pointer) ? onChip_.find(pointer, size) : findElsewhere(pointer, size);
  }

  /// Whether the host can read that far from a pointer that was found, whatever it gets there.
  bool isReadable(int64_t pointer, int64_t size) {
    return isOnChip(pointer) ? size <= OnChipMemory::kSlack : find(pointer, size) != nullptr;
  }

 private:
  /// Of pointers.
  struct alignas(32) Range {
    int64_t begin = 0;
    int64_t size = 0;
    char* data = nullptr;

    uint64_t offsetOf(int64_t pointer) const {
      return static_cast<uint64_t>(pointer) - static_cast<uint64_t>(begin);
    }
    bool holds(int64_t pointer, int64_t bytes) const {
      return bytes <= size && offsetOf(pointer) <= static_cast<uint64_t>(size - bytes);
    }
    char* translate(int64_t pointer) const {
      return data + offsetOf(pointer);
    }
  };

  char* findElsewhere(int64_t pointer, int64_t size);

  const Arguments& arguments_;
  OnChipMemory& onChip_;
  std::vector<Range> ranges_; ///< By origin. The first is the last segment that was found.
};

/// As in "`x_ptr` at offset 12", counting elements of `size` bytes.
std::string describePointer(
    const Program& program, const Arguments& arguments, int64_t pointer, int64_t size);

/// As in "program (3, 0, 0) loads `x_ptr` at offset 12, at kernel.py:7".
std::string describeAccess(
    const Program& program,
    const Arguments& arguments,
    const Agent& agent,
    const Instruction& instruction,
    int64_t pointer);

} // namespace openreg::machine

/// What a kernel's pointers can reach.
#pragma once

#include <c10/util/DimVector.h>

#include <stdexcept>

#include "simulator/machine/OnChip.h"

namespace openreg::machine {

using Coordinates = std::array<int32_t, 3>;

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
  int64_t shift = 0; ///< To where the host finds the bytes.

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

class Memory {
 public:
  Memory(const Arguments& arguments, OnChipMemory& onChip)
      : arguments_(arguments), onChip_(onChip) {}

  /// Where the host finds the bytes, or null if they are not all mapped. As on a GPU, they need not
  /// belong to the tensor that the pointer came from.
  char* find(int64_t pointer, int64_t size) {
    if (arguments_.isWild(pointer)) {
      return nullptr;
    }
    const Buffer* buffer = &arguments_.buffers[arguments_.originOf(pointer)];
    const int64_t address = addressOf(pointer);
    if (!buffer->holds(address, size)) {
      if (isOnChip(pointer)) {
        return onChip_.find(pointer, size);
      }
      buffer = findSegment(address, size);
    }
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return buffer == nullptr ? nullptr : reinterpret_cast<char*>(address + buffer->shift);
  }

 private:
  const Buffer* findSegment(int64_t address, int64_t size);

  const Arguments& arguments_;
  OnChipMemory& onChip_;
  Buffer segment_; ///< The last that was found.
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

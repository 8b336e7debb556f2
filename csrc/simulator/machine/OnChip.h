/// Note [On-chip memory]
///
/// A block of CUDA threads is one program, with a thread in each lane. Its shared arrays, its
/// threads' stacks and its parameters lie at addresses below all device memory, far apart, so that
/// a stray address still tells which array it was meant for. Their bytes are packed together, and
/// a small overrun reaches a neighbour, as it does on a GPU.
///
/// The lanes move in step, which would hide a missing barrier. So the sanitizer keeps a
/// `BlockHistory` of the shared arrays.
#pragma once

#include "simulator/machine/BlockHistory.h"
#include "simulator/machine/Taints.h"

namespace openreg::machine {

constexpr bool isOnChip(int64_t pointer) {
  return pointer >= int64_t{1} << 30U && pointer < int64_t{1} << 31U;
}

/// Null unless the address is in an array of the program's, or near one.
inline const Array* arrayNear(const Program& program, int64_t address) {
  constexpr int64_t kNear = int64_t{1} << 20U; // The front end leaves twice this between two.
  for (const Array& each : program.arrays) {
    if (address >= each.address - kNear && address < each.address + each.extent() + kNear) {
      return &each;
    }
  }
  return nullptr;
}

/// What one program has to itself.
class OnChipMemory {
 public:
  /// Bytes that follow the last array, so that a register can borrow a row from anywhere.
  static constexpr int64_t kSlack = int64_t{kWarpSize * kWarpSize + kChunk} * sizeof(Word);

  OnChipMemory(const Executable& executable, std::span<const Word> parameters);

  /// Where the host finds the bytes, or null.
  char* find(int64_t address, int64_t size) {
    const Array* const array = arrayNear(executable_.program, address);
    const int64_t offset = array == nullptr ? -1 : array->offset + (address - array->address);
    return offset >= 0 && offset + size <= executable_.onChipBytes ? &bytes_[offset] : nullptr;
  }

  // The rest is for the sanitizer, and takes bytes that `find` has found.

  void startBlock();

  BlockHistory& history() {
    return history_;
  }

  /// Whether this block has written all of them, with values that have no taint.
  bool isClean(const char* data, int64_t size);
  void markClean(const char* data, int64_t size);

  /// Of one element, or nothing if it is unwritten. A wide load may take in a structure's padding,
  /// so one written byte is enough.
  std::optional<Taint> taintOf(const char* data, int64_t size);
  void markTainted(const char* data, int64_t size, const Taint& taint);

 private:
  /// Of a cell, which is as large as the program's smallest element.
  enum State : std::uint8_t { kClean, kUnwritten, kTainted };

  std::span<State> statesOf(const char* data, int64_t size);

  const Executable& executable_;
  std::vector<char> bytes_;
  std::vector<State> states_;
  std::vector<Taint> taints_; ///< By cell, once one is tainted.
  BlockHistory history_;
};

} // namespace openreg::machine

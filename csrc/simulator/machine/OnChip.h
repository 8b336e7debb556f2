/// Note [On-chip memory]
///
/// A block of CUDA threads is one program, with a thread in each lane. Its shared arrays, its
/// threads' stacks and its parameters lie at addresses below all device memory, far apart, so that
/// a stray address still tells which array it was meant for. Their bytes are packed together, and
/// a small overrun reaches a neighbour, as it does on a GPU.
///
/// The lanes move in step, which would hide a missing barrier. So the sanitizer notes which thread
/// used each element last, and when.
#pragma once

#include "simulator/machine/Taints.h"

namespace openreg::machine {

constexpr bool isOnChip(int64_t pointer) {
  return pointer >= int64_t{1} << 30U && pointer < int64_t{1} << 31U;
}

/// Null unless the address is in an array of the program's, or near one.
const Array* arrayNear(const Program& program, int64_t address);

/// What one program has to itself.
class OnChipMemory {
 public:
  OnChipMemory(const Executable& executable, std::span<const Word> parameters);

  /// Where the host finds the bytes, or null.
  char* find(int64_t address, int64_t size);

  // The rest is for the sanitizer.

  struct Use {
    uint32_t time = 0; ///< Zero is never.
    int32_t thread = 0;
    const Instruction* instruction = nullptr;
  };
  struct Cell {
    Use write;
    std::array<Use, 2> reads; ///< Since that write: the latest, and one by another thread.
    Word value = 0; ///< The whole element that the write stored.
    Taint taint; ///< Of that element.
    int32_t storers = 0; ///< If several threads have stored that one value, each may read it back.

    void noteRead(const Use& now) {
      if (reads[0].thread != now.thread) {
        reads[1] = reads[0];
      }
      reads[0] = now;
    }
  };

  /// Those of an element that `find` has found.
  std::span<Cell> cellsOf(const char* data, int64_t size);

  int64_t cellSize() const {
    return int64_t{1} << executable_.logOfSmallestElement;
  }

  void startBlock();
  void synchronizeBlock();
  void synchronizeWarp(int32_t warp);

  Use useBy(int32_t thread, const Instruction& instruction) const {
    return {time_, thread, &instruction};
  }
  bool isInThisBlock(const Use& use) const {
    return use.time >= startOfBlock_;
  }
  bool isOrdered(const Use& earlier, const Use& now) const {
    return earlier.time < lastBarrier_ || earlier.thread == now.thread ||
        isOrderedOtherwise(earlier, now);
  }

 private:
  bool isOrderedOtherwise(const Use& earlier, const Use& now) const;

  const Executable& executable_;
  std::vector<char> bytes_;
  std::vector<Cell> cells_;
  uint32_t time_ = 0;
  uint32_t startOfBlock_ = 0;
  uint32_t lastBarrier_ = 0;
  std::array<uint32_t, kWarpSize> lastInWarp_{}; ///< A block has no more warps than that.
};

} // namespace openreg::machine

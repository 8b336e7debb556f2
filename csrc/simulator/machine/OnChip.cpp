#include "simulator/machine/OnChip.h"

#include <cstring>

namespace openreg::machine {
namespace {

/// The front end leaves twice this between two arrays.
constexpr int64_t kNear = int64_t{1} << 20U;

} // namespace

const Array* arrayNear(const Program& program, int64_t address) {
  for (const Array& each : program.arrays) {
    if (address >= each.address - kNear && address < each.address + each.extent() + kNear) {
      return &each;
    }
  }
  return nullptr;
}

OnChipMemory::OnChipMemory(const Executable& executable, std::span<const Word> parameters)
    : executable_(executable), bytes_(executable.onChipBytes) {
  for (const Array& each : executable.program.arrays) {
    if (each.space == Space::Parameter) {
      std::memcpy(bytes_.data() + each.offset, &parameters[each.firstParameter], each.size);
    }
  }
}

char* OnChipMemory::find(int64_t address, int64_t size) {
  const Array* const array = arrayNear(executable_.program, address);
  const int64_t offset = array == nullptr ? -1 : array->offset + (address - array->address);
  return offset >= 0 && offset + size <= std::ssize(bytes_) ? bytes_.data() + offset : nullptr;
}

std::span<OnChipMemory::Cell> OnChipMemory::cellsOf(const char* data, int64_t size) {
  const int shift = executable_.logOfSmallestElement;
  return {cells_.data() + ((data - bytes_.data()) >> shift), static_cast<size_t>(size >> shift)};
}

void OnChipMemory::startBlock() {
  cells_.resize(bytes_.size() >> executable_.logOfSmallestElement);
  synchronizeBlock();
  startOfBlock_ = time_;
}

void OnChipMemory::synchronizeBlock() {
  lastBarrier_ = ++time_;
}

void OnChipMemory::synchronizeWarp(int32_t warp) {
  lastInWarp_[warp % kWarpSize] = ++time_;
}

bool OnChipMemory::isOrderedOtherwise(const Use& earlier, const Use& now) const {
  const Instruction& first = *earlier.instruction;
  const Instruction& second = *now.instruction;
  const auto isStrong = [](const Instruction& each) {
    return each.op == Op::Atomic || each.isVolatile;
  };
  if (isStrong(first) && isStrong(second) && (first.op == Op::Atomic || second.op == Op::Atomic)) {
    return true;
  }
  // Code from before `__syncwarp` relies on `volatile`, and on a warp's moving in step.
  const int32_t warp = now.thread / kWarpSize;
  return earlier.thread / kWarpSize == warp &&
      (earlier.time < lastInWarp_[warp % kWarpSize] || first.isVolatile || second.isVolatile);
}

} // namespace openreg::machine

#include "simulator/machine/OnChip.h"

#include <algorithm>
#include <cstring>

namespace openreg::machine {

OnChipMemory::OnChipMemory(const Executable& executable, std::span<const Word> parameters)
    : executable_(executable),
      bytes_(executable.onChipBytes > 0 ? executable.onChipBytes + kSlack : 0),
      history_(executable.logOfSmallestElement) {
  for (const Array& each : executable.program.arrays) {
    if (each.space == Space::Parameter) {
      std::memcpy(bytes_.data() + each.offset, &parameters[each.firstParameter], each.size);
    }
  }
}

void OnChipMemory::startBlock() {
  states_.assign(executable_.onChipBytes >> executable_.logOfSmallestElement, kUnwritten);
  history_.clear();
}

std::span<OnChipMemory::State> OnChipMemory::statesOf(const char* data, int64_t size) {
  const int shift = executable_.logOfSmallestElement;
  return {states_.data() + ((data - bytes_.data()) >> shift), static_cast<size_t>(size >> shift)};
}

bool OnChipMemory::isClean(const char* data, int64_t size) {
  const std::span states = statesOf(data, size);
  const auto has = [&](State state) {
    return std::memchr(states.data(), state, states.size()) != nullptr;
  };
  return !has(kUnwritten) && (taints_.empty() || !has(kTainted));
}

void OnChipMemory::markClean(const char* data, int64_t size) {
  std::ranges::fill(statesOf(data, size), kClean);
}

std::optional<Taint> OnChipMemory::taintOf(const char* data, int64_t size) {
  std::optional<Taint> taint;
  for (const State& state : statesOf(data, size)) {
    if (state == kTainted) {
      return taints_[&state - states_.data()];
    }
    if (state == kClean) {
      taint.emplace();
    }
  }
  return taint;
}

void OnChipMemory::markTainted(const char* data, int64_t size, const Taint& taint) {
  taints_.resize(states_.size());
  for (State& state : statesOf(data, size)) {
    state = kTainted;
    taints_[&state - states_.data()] = taint;
  }
}

} // namespace openreg::machine

#include "simulator/machine/ByteSet.h"

#include <bit>

namespace openreg::machine {

ByteSet::Page& ByteSet::pageAt(int64_t index) {
  if (lastPage_.first != index) {
    lastPage_ = {index, &pages_[index]};
  }
  return *lastPage_.second;
}

template <typename Visit>
bool ByteSet::anyWord(int64_t begin, int64_t end, const Visit& visit) {
  constexpr uint64_t kBits = 64;
  constexpr uint64_t kOnes = ~uint64_t{0};
  const auto first = static_cast<uint64_t>(begin);
  const auto last = static_cast<uint64_t>(end - 1);
  uint64_t mask = kOnes << (first % kBits);
  for (uint64_t index = first / kBits; index <= last / kBits; ++index, mask = kOnes) {
    if (index == last / kBits) {
      mask &= kOnes >> (kBits - 1 - (last % kBits));
    }
    if (visit(pageAt(static_cast<int64_t>(index / kWordsInAPage))[index % kWordsInAPage], mask)) {
      return true;
    }
  }
  return false;
}

void ByteSet::spill() {
  if (latestBegin_ < latestEnd_) {
    anyWord(latestBegin_, latestEnd_, [](uint64_t& word, uint64_t mask) {
      word |= mask;
      return false;
    });
  }
  latestBegin_ = latestEnd_ = 0;
}

bool ByteSet::hasAny(int64_t begin, int64_t end) {
  if (begin < latestEnd_ && end > latestBegin_) {
    return true;
  }
  return !pages_.empty() && mayHaveAny(begin, end) &&
      anyWord(begin, end, [](uint64_t word, uint64_t mask) { return (word & mask) != 0; });
}

int64_t ByteSet::count() {
  if (pages_.empty()) {
    return latestEnd_ - latestBegin_;
  }
  spill();
  int64_t count = 0;
  for (const auto& [index, page] : pages_) {
    for (const uint64_t word : page) {
      count += word == ~uint64_t{0} ? 64 : std::popcount(word);
    }
  }
  return count;
}

} // namespace openreg::machine

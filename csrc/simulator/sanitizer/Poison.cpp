#include "simulator/sanitizer/Poison.h"

#include <algorithm>

#include "runtime/Window.h"

namespace openreg::sanitizer {
namespace {

/// Calls `action` with the poison as an integer as wide as a real number of `dtype`.
template <typename Action>
void withPoison(c10::ScalarType dtype, const Action& action) {
  switch (c10::elementSize(c10::toRealValueType(dtype))) {
    case sizeof(uint8_t):
      return action(uint8_t{0xA7});
    case sizeof(uint16_t):
      return action(uint16_t{0x7FC7});
    case sizeof(uint32_t):
      return action(uint32_t{0x7FC5'A3C7});
    default:
      return action(uint64_t{0x7FF8'A5C3'5A3C'96E1});
  }
}

} // namespace

bool canPoison(c10::ScalarType dtype) {
  const size_t size = c10::elementSize(dtype);
  return dtype == c10::kBool || size > 2 || (size == 2 && c10::isFloatingType(dtype));
}

void poison(void* base, const WrittenBytes& written, const Region& region, c10::ScalarType dtype) {
  withPoison(dtype, [&]<typename Word>(Word value) {
    constexpr auto kSize = static_cast<int64_t>(sizeof(Word));
    auto* words = static_cast<Word*>(toWindow(base));
    region.allRuns([&](int64_t begin, int64_t end) {
      end = std::min(end, written.size());
      if (written.none()) {
        std::fill(words + (begin / kSize), words + (end / kSize), value);
      } else if (!written.all(begin, end)) {
        for (int64_t at = begin; at + kSize <= end; at += kSize) {
          // An element of which a narrower view wrote a part keeps that part.
          bool untouched = true;
          for (int64_t byte = at; byte < at + kSize; ++byte) {
            untouched &= !written.all(byte, byte + 1);
          }
          if (untouched) {
            words[at / kSize] = value;
          }
        }
      }
      return true;
    });
  });
}

void markUnpoisoned(
    void* base, WrittenBytes& written, const Region& region, c10::ScalarType dtype) {
  withPoison(dtype, [&]<typename Word>(Word value) {
    constexpr auto kSize = static_cast<int64_t>(sizeof(Word));
    const auto* words = static_cast<const Word*>(toWindow(base));
    region.allRuns([&](int64_t begin, int64_t end) {
      const Word* const last = words + (std::min(end, written.size()) / kSize);
      for (const Word* from = words + (begin / kSize); from < last;) {
        const bool poisoned = *from == value;
        const Word* to =
            std::find_if(from, last, [&](Word word) { return (word == value) != poisoned; });
        written.set((from - words) * kSize, (to - words) * kSize, !poisoned);
        from = to;
      }
      return true;
    });
  });
}

} // namespace openreg::sanitizer

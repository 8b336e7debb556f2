#include "simulator/machine/History.h"

#include <algorithm>
#include <set>

namespace openreg::machine {
namespace {

constexpr int64_t kBytesInAPage = 4096;
/// The record is several times the size of the memory. Forgetting it can only miss a race.
constexpr size_t kMostPages = 32768;

} // namespace

void History::switchTo(const Coordinates& program) {
  program_ = program;
  turn_ = uses_.size();
  lastOrdered_ = 0;
  if (!acquired_.empty()) {
    acquired_ = {};
  }
}

void History::begin(const Instruction& instruction) {
  if (pages_.size() > kMostPages) {
    pages_.clear();
  }
  uses_.push_back({program_, &instruction});
}

void History::signal(int64_t address, bool acquires) {
  const Time now = uses_.size() - 1;
  if (acquires) {
    acquired_[address] = now;
  }
  if (signals_.empty() || signals_.back().time != now || signals_.back().address != address) {
    signals_.push_back({now, address, acquires});
  }
}

bool History::areOwn(const Time* times, int64_t count) const {
  const Time last = turn_ - 1;
  Time others = 0;
#pragma omp simd reduction(| : others)
  for (int64_t i = 0; i < count; ++i) {
    others |= times[i] - 1 < last ? 1 : 0;
  }
  return others == 0;
}

bool History::isOrdered(Time earlier) {
  if (earlier == 0 || earlier == lastOrdered_ || uses_[earlier].program == program_) {
    return true;
  }
  // Follows the news of the earlier access forward in time.
  std::set<Coordinates> programs{uses_[earlier].program};
  std::set<int64_t> addresses;
  for (auto each = std::ranges::lower_bound(signals_, earlier, {}, &Signal::time);
       each != signals_.end(); ++each) {
    const Coordinates& program = uses_[each->time].program;
    if (each->acquires && addresses.contains(each->address)) {
      programs.insert(program);
    }
    if (programs.contains(program)) {
      addresses.insert(each->address);
      const auto acquired = acquired_.find(each->address);
      if (program == program_ || (acquired != acquired_.end() && acquired->second > each->time)) {
        lastOrdered_ = earlier;
        return true;
      }
    }
  }
  return false;
}

template <typename Visit>
std::optional<History::Conflict> History::forEachPage(
    int64_t address, int64_t count, int64_t size, const Visit& visit) {
  for (const int64_t end = address + (count * size); address < end;) {
    Page& page = pages_[address / kBytesInAPage];
    if (page.cellSize == 0 || size < page.cellSize) {
      for (std::vector<Time>* cells : {&page.writers, &page.readers}) {
        const std::vector<Time> coarse =
            std::exchange(*cells, std::vector<Time>(kBytesInAPage / size));
        for (size_t i = 0; !coarse.empty() && i < cells->size(); ++i) {
          (*cells)[i] = coarse[i * size / page.cellSize];
        }
      }
      page.cellSize = size;
    }
    const int shift = std::countr_zero(static_cast<uint64_t>(page.cellSize));
    const int64_t first = address % kBytesInAPage;
    const int64_t bytes = std::min(end - address, kBytesInAPage - first);
    if (auto conflict = visit(
            &page.writers[first >> shift], &page.readers[first >> shift], bytes >> shift,
            page.cellSize, address)) {
      return conflict;
    }
    address += bytes;
  }
  return std::nullopt;
}

std::optional<History::Conflict> History::read(int64_t address, int64_t count, int64_t size) {
  const Time now = uses_.size() - 1;
  return forEachPage(
      address, count, size,
      [&](const Time* writers, Time* readers, int64_t cells, int64_t cellSize,
          int64_t first) -> std::optional<Conflict> {
        for (int64_t i = areOwn(writers, cells) ? cells : 0; i < cells; ++i) {
          if (!isOrdered(writers[i])) {
            return Conflict{uses_[writers[i]], first + (i * cellSize)};
          }
        }
#pragma omp simd
        for (int64_t i = 0; i < cells; ++i) {
          readers[i] = readers[i] == 0 ? now : readers[i];
        }
        return std::nullopt;
      });
}

std::optional<History::Conflict> History::write(
    int64_t address, int64_t count, int64_t size, c10::function_ref<bool(int64_t)> keeps) {
  const Time now = uses_.size() - 1;
  return forEachPage(
      address, count, size,
      [&](Time* writers, Time* readers, int64_t cells, int64_t cellSize,
          int64_t first) -> std::optional<Conflict> {
        if (areOwn(writers, cells) && areOwn(readers, cells)) {
          std::fill_n(writers, cells, now);
          return std::nullopt;
        }
        for (int64_t i = 0; i < cells; ++i) {
          const int64_t at = first + (i * cellSize);
          if (!keeps((at - address) / size)) {
            for (const Time earlier : {writers[i], readers[i]}) {
              if (!isOrdered(earlier)) {
                return Conflict{uses_[earlier], at};
              }
            }
            readers[i] = 0;
          }
          writers[i] = now;
        }
        return std::nullopt;
      });
}

} // namespace openreg::machine

#include "simulator/machine/Races.h"

#include "simulator/machine/Memory.h"

namespace openreg::machine {
namespace {

constexpr size_t kLongestLog = size_t{1} << 20U;
/// How far back in the log a loop's access looks for its last iteration.
constexpr size_t kAccessesInALoop = 4;

} // namespace

Footprint Footprint::of(const Tile& tile, int64_t size) {
  const int64_t begin = addressOf(tile.lowestPointer());
  const int64_t bytes = tile.first.count * size;
  const int64_t apart = std::abs(tile.bytesApart);
  if (tile.runs == 1 || apart <= bytes) {
    return {begin, tile.extent(size), 1, 0};
  }
  return {begin, bytes, tile.runs, apart};
}

void Footprint::addTo(ByteSet& set) const {
  for (int64_t i = 0; i < count; ++i) {
    set.add(begin + (i * apart), begin + (i * apart) + bytes);
  }
}

bool Footprint::overlaps(ByteSet& set) const {
  if (!set.mayHaveAny(begin, end())) {
    return false;
  }
  for (int64_t i = 0; i < count; ++i) {
    if (set.hasAny(begin + (i * apart), begin + (i * apart) + bytes)) {
      return true;
    }
  }
  return false;
}

Races::Races(bool synchronizes) {
  if (synchronizes) {
    history_.emplace();
  }
}

void Races::switchTo(const Coordinates& program) {
  if (history_) {
    history_->switchTo(program);
  } else if (program != program_) {
    for (; firstOfProgram_ < log_.size(); ++firstOfProgram_) {
      const Entry& entry = log_[firstOfProgram_];
      const bool isStore = entry.instruction->op == Op::Store;
      entry.footprint.addTo(isStore ? entry.earlier->writes : entry.earlier->reads);
    }
  }
  program_ = program;
}

bool Races::isPrivate(
    const Instruction& instruction, const Footprint& footprint, EarlierUses& earlier) {
  if (history_ || log_.size() == kLongestLog || footprint.overlaps(earlier.writes) ||
      (instruction.op == Op::Store && footprint.overlaps(earlier.reads))) {
    return false;
  }
  const size_t recent = std::min(log_.size() - firstOfProgram_, kAccessesInALoop);
  for (Entry& entry : std::span(log_).last(recent)) {
    Footprint& last = entry.footprint;
    if (entry.instruction == &instruction && entry.earlier == &earlier && last.count == 1 &&
        footprint.count == 1 && last.end() == footprint.begin) {
      last.bytes += footprint.bytes;
      return true;
    }
  }
  log_.push_back({program_, &instruction, footprint, &earlier});
  return true;
}

History& Races::history() {
  if (history_) {
    return *history_;
  }
  History& history = history_.emplace();
  for (const Entry& entry : std::exchange(log_, {})) {
    history.switchTo(entry.program);
    history.begin(*entry.instruction);
    const int64_t size = sizeOf(entry.instruction->type);
    const auto [begin, bytes, count, apart] = entry.footprint;
    for (int64_t i = 0; i < count; ++i) {
      if (entry.instruction->op == Op::Store) {
        history.write(begin + (i * apart), bytes / size, size, [](int64_t) { return false; });
      } else {
        history.read(begin + (i * apart), bytes / size, size);
      }
    }
  }
  history.switchTo(program_);
  return history;
}

} // namespace openreg::machine

#include "simulator/machine/BlockHistory.h"

#include <algorithm>

#include "simulator/machine/Memory.h"

namespace openreg::machine {
namespace {

// Past these it starts afresh, which can only miss a race.
constexpr size_t kMostLogged = size_t{1} << 18U;
constexpr size_t kMostPagesOfCells = size_t{1} << 16U;
constexpr size_t kRecentAccesses = 8;

} // namespace

bool BlockHistory::Entry::isLike(const Entry& other) const {
  const auto fields = [](const Entry& entry) {
    const Tile& tile = entry.tile;
    return std::tie(
        entry.begin, entry.end, tile.first.count, tile.first.lane, tile.first.laneStep, tile.runs,
        tile.lanesApart, tile.bytesApart);
  };
  return fields(*this) == fields(other);
}

void BlockHistory::Cell::noteRead(const Use& now) {
  if (reads[0].thread != now.thread) {
    reads[1] = reads[0];
  }
  reads[0] = now;
}

void BlockHistory::clearDetails() {
  indexed_ = 0;
  used_.reads.clear();
  used_.writes.clear();
  hasSharedReads_ = false;
  if (std::exchange(isDetailed_, false)) {
    pages_ = {};
    lastPage_ = {-1, nullptr};
  }
  time_ = 0;
  lastInWarp_ = {};
}

bool BlockHistory::isPrivate(const Instruction& instruction, const Tile& tile) {
  if (log_.size() > kMostLogged || pages_.size() > kMostPagesOfCells) {
    clear();
    wasAlwaysPrivate_ = false;
  }
  const int64_t size = sizeOf(instruction.type);
  const bool isStore = instruction.op == Op::Store;
  const int64_t begin = addressOf(tile.lowestPointer());
  const auto entry = [&] {
    return Entry{tile, &instruction, time_, isStore, begin, begin + tile.extent(size)};
  };
  isAllFixed_ &= instruction.isFixed;
  if (!isAllFixed_ || !std::less()(&instruction, latestPrivate_)) {
    const bool overlapsItself =
        tile.runs > 1 && std::abs(tile.bytesApart) < tile.first.count * size;
    if (isDetailed_ || instruction.op == Op::Atomic || (isStore && overlapsItself) ||
        !(isPlainlyPrivate(entry()) || isPrivateBySets(entry()))) {
      wasAlwaysPrivate_ = isAllFixed_ = false;
      return false;
    }
    if (instruction.isFixed && wasAlwaysPrivate_) {
      latestPrivate_ = std::max(latestPrivate_, &instruction, std::less());
    }
  }
  hasStores_ |= isStore;
  log_.emplace_back() = entry();
  return true;
}

bool BlockHistory::isPlainlyPrivate(const Entry& entry) const {
  if (!entry.isStore && !hasStores_) {
    return true;
  }
  return log_.size() <= kRecentAccesses && std::ranges::all_of(log_, [&](const Entry& each) {
           const bool overlaps = each.begin < entry.end && entry.begin < each.end;
           return !overlaps || !(each.isStore || entry.isStore) || each.isLike(entry);
         });
}

bool BlockHistory::repeats(const Entry& entry, size_t position) const {
  return std::ranges::any_of(
      std::span(log_).first(position).last(std::min(position, kRecentAccesses)),
      [&](const Entry& each) { return each.isLike(entry); });
}

bool BlockHistory::isPrivateBySets(const Entry& entry) {
  const auto footprintOf = [](const Entry& each) {
    return Footprint::of(each.tile, sizeOf(each.instruction->type));
  };
  for (; indexed_ < log_.size(); ++indexed_) {
    const Entry& each = log_[indexed_];
    const Footprint footprint = footprintOf(each);
    if (!each.isStore && !hasSharedReads_) {
      hasSharedReads_ = !repeats(each, indexed_) && footprint.overlaps(used_.reads);
    }
    footprint.addTo(each.isStore ? used_.writes : used_.reads);
  }
  const Footprint footprint = footprintOf(entry);
  const bool isNew = !repeats(entry, log_.size());
  if (isNew && footprint.overlaps(used_.writes)) {
    return false;
  }
  return !(entry.isStore && (isNew || hasSharedReads_) && footprint.overlaps(used_.reads));
}

BlockHistory::Cell& BlockHistory::cellAt(int64_t index) {
  if (const int64_t page = index / kCellsInAPage; page != lastPage_.first) {
    lastPage_ = {page, &pages_[page]};
  }
  return (*lastPage_.second)[index % kCellsInAPage];
}

template <typename Visit>
void BlockHistory::forEachCell(const Tile& tile, Use use, const Visit& visit) {
  const int64_t size = sizeOf(use.instruction->type);
  for (int32_t index = 0; index < tile.runs; ++index) {
    const Run run = tile.run(index);
    for (int32_t i = 0; i < run.count; ++i) {
      use.thread = run.laneOf(i);
      const int64_t pointer = run.pointer + (i * size);
      const int64_t first = addressOf(pointer) >> logOfCellSize_;
      for (int64_t cell = first; cell < first + (size >> logOfCellSize_); ++cell) {
        if (visit(cellAt(cell), use, pointer, run.data + (i * size))) {
          return;
        }
      }
    }
  }
}

void BlockHistory::replay(Registers& registers) {
  isDetailed_ = true;
  for (size_t i = 0; i < log_.size(); ++i) {
    const Entry& entry = log_[i];
    const Instruction& instruction = *entry.instruction;
    const auto visit = [&](Cell& cell, const Use& use, int64_t /*pointer*/, const char* data) {
      if (!entry.isStore) {
        cell.noteRead(use);
      } else if (i < firstOfAccess_) {
        cell = {.write = use, .value = loadWord(data, sizeOf(instruction.type))};
      } else { // Its value is not in memory yet.
        cell = {.write = use, .value = registers.at(instruction.operands[2], use.thread)};
      }
      return false;
    };
    forEachCell(entry.tile, {&instruction, entry.time}, visit);
  }
  log_.clear();
}

bool BlockHistory::isOrdered(const Use& earlier, const Use& now) const {
  if (earlier.instruction == nullptr || earlier.thread == now.thread) {
    return true;
  }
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

const BlockHistory::Use* BlockHistory::conflictOfWrite(const Cell& cell, const Use& now) const {
  for (const Use* earlier : {&cell.write, &cell.reads.front(), &cell.reads.back()}) {
    if (!isOrdered(*earlier, now)) {
      return earlier;
    }
  }
  return nullptr;
}

std::optional<BlockHistory::Conflict> BlockHistory::check(
    const Instruction& instruction, const Tile& tile, Registers& registers) {
  replay(registers);
  const int64_t size = sizeOf(instruction.type);
  const uint64_t bits = ~uint64_t{0} >> (64 - (8 * size));
  std::optional<Conflict> conflict;
  const auto read = [&](Cell& cell, const Use& now, int64_t pointer, const char* /*data*/) {
    cell.noteRead(now);
    if (!cell.hasManyStorers && !isOrdered(cell.write, now)) {
      conflict = {cell.write, now, pointer};
    }
    return conflict.has_value();
  };
  const auto write = [&](Cell& cell, const Use& now, int64_t pointer, const char* data) {
    const Instruction* const writer = cell.write.instruction;
    const Word value = registers.at(instruction.operands[2], now.thread);
    // An earlier lane of the same instruction has yet to store its value.
    const Word old = writer == &instruction ? cell.value : loadWord(data, size);
    const bool keeps = instruction.op == Op::Store && ((value ^ old) & bits) == 0 &&
        (writer == nullptr || writer->op == Op::Store);
    if (keeps && writer != nullptr) {
      cell.hasManyStorers |= !isOrdered(cell.write, now);
    } else if (const Use* const earlier = keeps ? nullptr : conflictOfWrite(cell, now)) {
      conflict = {*earlier, now, pointer};
    } else {
      cell = {.write = now, .value = value};
    }
    return conflict.has_value();
  };
  if (instruction.writes()) {
    forEachCell(tile, {&instruction, time_}, write);
  } else {
    forEachCell(tile, {&instruction, time_}, read);
  }
  return conflict;
}

} // namespace openreg::machine

#include "simulator/machine/BlockHistory.h"

#include <algorithm>

namespace openreg::machine {
namespace {

/// Past this it starts afresh, which can only miss a race.
constexpr size_t kMostRemembered = size_t{1} << 18U;
constexpr size_t kRecentAccesses = 8;

bool areAlike(const Tile& a, const Tile& b) {
  const auto fields = [](const Tile& tile) {
    return std::tie(
        tile.first.pointer, tile.first.count, tile.first.lane, tile.first.laneStep, tile.runs,
        tile.lanesApart, tile.bytesApart);
  };
  return fields(a) == fields(b);
}

} // namespace

void BlockHistory::clear() {
  used_.reads.clear();
  used_.writes.clear();
  log_.clear();
  if (std::exchange(isDetailed_, false)) {
    cells_ = {};
  }
  firstOfAccess_ = 0;
  hasSharedReads_ = false;
}

bool BlockHistory::isPrivate(
    const Instruction& instruction, const Tile& tile, const OnChipMemory& clock) {
  if (log_.size() + cells_.size() > kMostRemembered) {
    clear();
  }
  const int64_t size = sizeOf(instruction.type);
  const bool isStore = instruction.op == Op::Store;
  const bool overlapsItself = tile.runs > 1 && std::abs(tile.bytesApart) < tile.first.count * size;
  if (isDetailed_ || (isStore && overlapsItself)) {
    return false;
  }
  const Footprint footprint = Footprint::of(tile, size);
  const bool repeats = std::ranges::any_of(
      std::span(log_).last(std::min(log_.size(), kRecentAccesses)), [&](const Entry& each) {
        return each.use.instruction->type == instruction.type && areAlike(each.tile, tile);
      });
  if (!repeats && footprint.overlaps(used_.writes)) {
    return false;
  }
  if ((!repeats || hasSharedReads_) && footprint.overlaps(used_.reads)) {
    if (isStore) {
      return false;
    }
    hasSharedReads_ = true;
  }
  footprint.addTo(isStore ? used_.writes : used_.reads);
  log_.push_back({tile, clock.useBy(0, instruction)});
  return true;
}

template <typename Visit>
void BlockHistory::forEachCell(const Entry& entry, const OnChipMemory& clock, const Visit& visit) {
  const int64_t size = sizeOf(entry.use.instruction->type);
  OnChipMemory::Use use = entry.use;
  for (int32_t index = 0; index < entry.tile.runs; ++index) {
    const Run run = entry.tile.run(index);
    for (int32_t i = 0; i < run.count; ++i) {
      use.thread = run.laneOf(i);
      const int64_t pointer = run.pointer + (i * size);
      for (int64_t part = 0; part < size; part += clock.cellSize()) {
        if (visit(cells_[addressOf(pointer) + part], use, pointer, run.data + (i * size))) {
          return;
        }
      }
    }
  }
}

void BlockHistory::replay(Registers& registers, const OnChipMemory& clock) {
  isDetailed_ = true;
  for (size_t i = 0; i < log_.size(); ++i) {
    forEachCell(
        log_[i], clock, [&](OnChipMemory::Cell& cell, const OnChipMemory::Use& use, auto...) {
          if (use.instruction->op == Op::Load) {
            cell.noteRead(use);
          } else if (i < firstOfAccess_) {
            cell = {.write = use};
          } else { // Its value is not in memory yet.
            cell = {
                .write = use,
                .value = registers.at(use.instruction->operands[2], use.thread),
                .storers = 1};
          }
          return false;
        });
  }
  log_.clear();
}

std::optional<BlockHistory::Conflict> BlockHistory::check(
    const Instruction& instruction,
    const Tile& tile,
    Registers& registers,
    const OnChipMemory& clock) {
  replay(registers, clock);
  const int64_t size = sizeOf(instruction.type);
  const uint64_t mask = ~uint64_t{0} >> (64 - (8 * size));
  std::optional<Conflict> conflict;
  const auto visit = [&](OnChipMemory::Cell& cell, const OnChipMemory::Use& now, int64_t pointer,
                         const char* data) {
    const auto conflictsWith = [&](const OnChipMemory::Use& earlier) {
      if (!clock.isOrdered(earlier, now)) {
        conflict = {earlier, now, pointer};
      }
      return conflict.has_value();
    };
    if (instruction.op == Op::Load) {
      cell.noteRead(now);
      return cell.storers < 2 && conflictsWith(cell.write);
    }
    // An earlier lane of the same instruction has yet to store its value.
    const bool isPending = cell.write.instruction == &instruction && cell.storers > 0 &&
        cell.write.time == now.time && cell.write.thread != now.thread;
    const Word value = registers.at(instruction.operands[2], now.thread);
    const bool keeps = ((value ^ (isPending ? cell.value : loadWord(data, size))) & mask) == 0;
    if (keeps) {
      cell.storers += cell.write.thread != now.thread ? 1 : 0;
      if (cell.write.time != 0) {
        return false;
      }
    } else if (
        conflictsWith(cell.write) || conflictsWith(cell.reads[0]) || conflictsWith(cell.reads[1])) {
      return true;
    }
    cell = {.write = now, .value = value, .storers = 1};
    return false;
  };
  forEachCell({tile, clock.useBy(0, instruction)}, clock, visit);
  return conflict;
}

} // namespace openreg::machine

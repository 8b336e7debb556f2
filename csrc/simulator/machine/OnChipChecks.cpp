// The inspector's checks between the threads of a block, and of their arrays. See Note [On-chip
// memory].
#include <c10/util/StringUtil.h>

#include "simulator/machine/Inspector.h"

namespace openreg::machine {

void Inspector::checkArrayBounds(const Instruction& instruction, const Tile& tile) {
  const int64_t size = sizeOf(instruction.type);
  const int64_t lowest = tile.lowestPointer();
  const Array* const array = arrayNear(program_, lowest);
  if (array == nullptr) {
    return; // It is a fault.
  }
  const int64_t offset = lowest - array->address;
  if (array->count == 1 && offset >= 0 && offset + tile.extent(size) <= array->size) {
    return;
  }
  for (int32_t index = 0; index < tile.runs; ++index) {
    const Run run = tile.run(index);
    for (int32_t i = 0; i < run.count; ++i) {
      const int64_t pointer = run.pointer + (i * size);
      const int64_t own = array->address + (array->count == 1 ? 0 : run.laneOf(i) * array->stride);
      if ((pointer < own || pointer + size > own + array->size) && isNew("out-of-bounds")) {
        report(
            "out-of-bounds",
            c10::str(
                " uses memory outside `", array->name, "`, which has ", array->size,
                " bytes.\n  now:     ", access(instruction, pointer),
                "\n  fix:     check the index, or make the array larger"));
      }
    }
  }
}

bool Inspector::passesQuicklyOnChip(const Instruction& instruction, const Tile& tile) {
  const Run& run = tile.first;
  const int64_t bytes = tile.extent(sizeOf(instruction.type));
  const Array& array = *arrayNear(program_, run.pointer);
  const int64_t offset = run.pointer - array.address;
  const bool isStore = instruction.op == Op::Store;
  if (array.space != Space::Shared || offset < 0 || offset + bytes > array.size ||
      !(isStore || onChip_->isClean(run.data, bytes)) ||
      !onChip_->history().isPrivate(instruction, tile)) {
    return false;
  }
  if (isStore) {
    onChip_->markClean(run.data, bytes);
  }
  return true;
}

void Inspector::checkOnChip(const Instruction& instruction, Taints& taints, const Tile& tile) {
  const Space space = arrayNear(program_, tile.lowestPointer())->space;
  if (space == Space::Parameter) {
    return;
  }
  if (space == Space::Shared) {
    checkThreads(onChip_->history(), instruction, tile);
    // Most often all that lies between the runs is clean too, and then nothing changes.
    const char* const lowest = tile.first.data + (tile.lowestPointer() - tile.first.pointer);
    if (!(instruction.writes() && taints.isActive()) &&
        onChip_->isClean(lowest, tile.extent(sizeOf(instruction.type)))) {
      return;
    }
  }
  for (int32_t index = 0; index < tile.runs; ++index) {
    if (instruction.op != Op::Store) {
      checkWrittenOnChip(instruction, tile.run(index), taints);
    }
    if (instruction.writes()) {
      markWrittenOnChip(instruction, tile.run(index), taints);
    }
  }
}

void Inspector::checkWrittenOnChip(const Instruction& instruction, const Run& run, Taints& taints) {
  const int64_t size = sizeOf(instruction.type);
  if (onChip_->isClean(run.data, run.count * size)) {
    return;
  }
  for (int32_t i = 0; i < run.count; ++i) {
    const Taint unwritten{
        Taint::Kind::Unwritten, executable_.indexOf(instruction), run.pointer + (i * size)};
    const Taint taint = onChip_->taintOf(run.data + (i * size), size).value_or(unwritten);
    if (taint.isUnknown()) {
      readUnwritten(instruction, run.laneOf(i), taint, taints);
    }
  }
}

void Inspector::markWrittenOnChip(const Instruction& instruction, const Run& run, Taints& taints) {
  const int64_t size = sizeOf(instruction.type);
  const Operand& values = instruction.operands.back();
  onChip_->markClean(run.data, run.count * size);
  for (int32_t i = 0; taints.isActive() && taints.mayHaveAny(values) && i < run.count; ++i) {
    if (const Taint& taint = taints.at(values, run.laneOf(i)); taint.isUnknown()) {
      onChip_->markTainted(run.data + (i * size), size, taint);
    }
  }
}

void Inspector::checkThreads(
    BlockHistory& history, const Instruction& instruction, const Tile& tile) {
  if (program_.threadCount() <= 1 || history.isPrivate(instruction, tile)) {
    return;
  }
  const auto conflict = history.check(instruction, tile, *registers_);
  if (!conflict || !isNew("thread-race")) {
    return;
  }
  const auto describeUse = [&](const BlockHistory::Use& use) {
    return describeAccess(
        program_, arguments_, {id_, use.thread}, *use.instruction, conflict->pointer);
  };
  report(
      "thread-race",
      c10::str(
          " has two threads that use the same element in no order.\n  earlier: ",
          describeUse(conflict->earlier), "\n  now:     ", describeUse(conflict->now),
          "\n  fix:     put __syncthreads() between the two, or use atomics"));
}

void Inspector::synchronize(const Instruction& instruction) {
  if (instruction.op == Op::Barrier) {
    onChip_->history().clear();
    globalHistory_.clear();
    return;
  }
  const Operand& mask = instruction.operands[0];
  for (int32_t lane = 0; lane < program_.threadCount(); ++lane) {
    if (registers_->at(mask, lane) != 0) {
      onChip_->history().synchronizeWarp(lane / kWarpSize);
      globalHistory_.synchronizeWarp(lane / kWarpSize);
      lane |= kWarpSize - 1;
    }
  }
}

} // namespace openreg::machine

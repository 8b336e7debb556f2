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

void Inspector::checkOnChip(const Instruction& instruction, Taints& taints, const Tile& tile) {
  const int64_t size = sizeOf(instruction.type);
  const Array* const array = arrayNear(program_, tile.lowestPointer());
  for (int32_t index = 0; array->space != Space::Parameter && index < tile.runs; ++index) {
    const Run run = tile.run(index);
    for (int32_t i = 0; i < run.count; ++i) {
      const std::span cells = onChip_->cellsOf(run.data + (i * size), size);
      const OnChipMemory::Use now = onChip_->useBy(run.laneOf(i), instruction);
      if (instruction.op != Op::Store) {
        readCells(cells, now, run.pointer + (i * size), taints);
      }
      if (instruction.writes()) {
        writeCells(cells, now, run.pointer + (i * size), taints);
      }
    }
  }
}

void Inspector::readCells(
    std::span<OnChipMemory::Cell> cells,
    const OnChipMemory::Use& now,
    int64_t pointer,
    Taints& taints) {
  const Instruction& instruction = *now.instruction;
  Taint taint;
  bool isAnyWritten = false;
  for (OnChipMemory::Cell& cell : cells) {
    if (cell.storers < 2 && !onChip_->isOrdered(cell.write, now)) {
      reportThreadRace(cell.write, now, pointer);
    }
    cell.noteRead(now);
    if (onChip_->isInThisBlock(cell.write)) {
      isAnyWritten = true;
      taint = cell.taint.isUnknown() ? cell.taint : taint;
    }
  }
  // A wide load may take in a structure's padding, so one written byte is enough.
  if (!isAnyWritten) {
    taint = {Taint::Kind::Unwritten, executable_.indexOf(instruction), pointer};
  }
  if (taint.isUnknown() && instruction.result) {
    taints.activate();
    taints.set(*instruction.result, now.thread, taint);
  }
  if (taint.isUnknown() && instruction.writes() &&
      instruction.as<Update>().combiner != Op::Exchange) {
    reportUnwritten(taint, "the new value depends on the old");
  }
}

void Inspector::writeCells(
    std::span<OnChipMemory::Cell> cells,
    const OnChipMemory::Use& now,
    int64_t pointer,
    Taints& taints) {
  const Operand& values = now.instruction->operands.back();
  const Word value = registers_->at(values, now.thread);
  const Taint taint = taints.isActive() ? taints.at(values, now.thread) : Taint();
  for (OnChipMemory::Cell& cell : cells) {
    const bool keeps = now.instruction->op == Op::Store && cell.value == value &&
        onChip_->isInThisBlock(cell.write) && cell.write.instruction->op == Op::Store;
    if (keeps && !cell.taint.isUnknown() && !onChip_->isOrdered(cell.write, now)) {
      cell.storers = 2;
      continue;
    }
    for (const OnChipMemory::Use& earlier : {cell.write, cell.reads[0], cell.reads[1]}) {
      if (!keeps && !onChip_->isOrdered(earlier, now)) {
        reportThreadRace(earlier, now, pointer);
      }
    }
    cell = {.write = now, .value = value, .taint = taint, .storers = 1};
  }
}

void Inspector::checkThreads(const Instruction& instruction, const Tile& tile) {
  if (isPrivateToThreads(instruction, tile)) {
    return;
  }
  if (const auto conflict = blockHistory_.check(instruction, tile, *registers_, *onChip_)) {
    reportThreadRace(conflict->earlier, conflict->now, conflict->pointer);
  }
}

void Inspector::reportThreadRace(
    const OnChipMemory::Use& earlier, const OnChipMemory::Use& now, int64_t pointer) {
  if (!isNew("thread-race")) {
    return;
  }
  report(
      "thread-race",
      c10::str(
          " has two threads that use the same element in no order.\n  earlier: ",
          describeAccess(
              program_, arguments_, {id_, earlier.thread}, *earlier.instruction, pointer),
          "\n  now:     ",
          describeAccess(program_, arguments_, {id_, now.thread}, *now.instruction, pointer),
          "\n  fix:     put __syncthreads() between the two, or use atomics"));
}

void Inspector::synchronize(const Instruction& instruction) {
  if (instruction.op == Op::Barrier) {
    onChip_->synchronizeBlock();
    blockHistory_.clear();
    return;
  }
  const Operand& mask = instruction.operands[0];
  for (int32_t lane = 0; lane < program_.threadCount(); ++lane) {
    if (registers_->at(mask, lane) != 0) {
      onChip_->synchronizeWarp(lane / kWarpSize);
      lane |= kWarpSize - 1;
    }
  }
}

} // namespace openreg::machine

// The machine's loads, stores and atomics.
#include <cstring>
#include <mutex>

#include "simulator/machine/Inspector.h"
#include "simulator/machine/Machine.h"

namespace openreg::machine {
namespace {

using native::hostIsa;
using native::Isa;

/// The ramp and the box have rows of the same length.
void addTiles(const Ramp& pointers, const Box& mask, int64_t size, std::vector<Tile>& tiles) {
  const int32_t height = mask.bottom - mask.top;
  const int32_t length = mask.right - mask.left;
  const int32_t lane = (mask.top * mask.columns) + mask.left;
  const int64_t first =
      pointers.first + (mask.top * pointers.rowStep) + (mask.left * pointers.step);
  if (pointers.step == size) {
    tiles.push_back({{first, nullptr, length, lane, 1}, height, mask.columns, pointers.rowStep});
  } else if (pointers.rowStep == size) {
    tiles.push_back({{first, nullptr, height, lane, mask.columns}, length, 1, pointers.step});
  } else {
    for (int32_t row = 0; row < height; ++row) {
      const Run run{first + (row * pointers.rowStep), nullptr, 1, lane + (row * mask.columns), 1};
      tiles.emplace_back() = {run, length, 1, pointers.step}; // In place, which spares a stall.
    }
  }
}

bool coversNeededLanes(const Step& load, const Run& run) {
  return run.lane == 0 && run.laneStep == 1 && run.count >= load.neededLanes;
}

/// The functions that take an atomic's element from its bits to a lane, and back.
struct Coding {
  explicit Coding(Type type) {
    if (isIn(type, kShortFloats)) {
      decode = functionFor(Op::Decode, type).onWords;
      narrow = functionFor(Op::Narrow, type).onWords;
      encode = functionFor(Op::Encode, type).onWords;
    } else if (isIn(type, kShortIntegers)) {
      decode = functionFor(Op::ExtendSign, type).onWords;
    }
  }

  Word toLane(Word bits) const {
    return decode == nullptr ? bits : decode(bits, 0, 0);
  }
  Word toBits(Word lane) const {
    return encode == nullptr ? lane : encode(narrow(lane, 0, 0), 0, 0);
  }

  WordFunction decode = nullptr;
  WordFunction narrow = nullptr;
  WordFunction encode = nullptr;
};

} // namespace

bool Machine::passesQuickly(const Instruction& instruction, const Tile& tile) {
  return !taints_.isActive() && inspector_->passesQuickly(instruction, tile);
}

C10_ALWAYS_INLINE bool Machine::canBorrow(const Step& step, const Run& row) {
  const Register& result = registers_[step.result];
  return step.mayBorrow && result.lanes() > 1 && coversNeededLanes(step, row) &&
      step.size == result.width() &&
      memory_.isReadable(row.pointer, int64_t{result.lanes() + kChunk} * step.size);
}

bool Machine::loadOrStoreRow(const Step& step) {
  const Register& pointers = registers_[step.operands[0]];
  const Register& mask = registers_[step.operands[1]];
  const bool isWhole = mask.form() == Register::kUniform && mask.word() != 0;
  const bool isInterval = mask.form() == Register::kBox && mask.box().rows == 1;
  const int32_t lanes = pointers.lanes();
  if (!pointers.isRampOrUniform() || !(isWhole || isInterval) || lanes == 1) {
    return false;
  }
  const Ramp ramp = pointers.ramp(lanes);
  const int64_t size = step.size;
  const int32_t left = isWhole ? 0 : mask.box().left;
  const int32_t count = isWhole ? lanes : mask.box().right - left;
  const int64_t first = ramp.first + (left * ramp.step);
  if (ramp.rows != 1 || (ramp.step != size && count > 1) || (first & (size - 1)) != 0 ||
      step.alignment > size) {
    return false;
  }
  const Tile row{{first, memory_.find(first, count * size), count, left, 1}};
  if (row.first.data == nullptr ||
      (inspector_ != nullptr && (restOfVector_ > 0 || !passesQuickly(*step.instruction, row)))) {
    return false;
  }
  if (step.kind == Step::Kind::Load && canBorrow(step, row.first)) {
    registers_[step.result].borrow(row.first.data);
  } else {
    moveTiles(step, {&row, 1});
  }
  return true;
}

void Machine::fillWithOthers(const Step& step) {
  const Operand& others = step.instruction->operands[2];
  Register& result = registers_[step.result];
  if (registers_[others].form() == Register::kUniform) {
    result.setUniform(registers_[others].word());
    result.read();
  } else {
    std::memcpy(result.overwrite(), registers_.read(others), others.lanes * result.width());
  }
}

void Machine::loadOrStore(const Step& step) {
  if (loadOrStoreRow(step)) {
    return;
  }
  reach(*step.instruction);
  moveTiles(step, tiles_);
}

void Machine::reachFixed(const Step& step, Reached& reached) {
  const Instruction& instruction = *step.instruction;
  if (reached.isKnown) {
    if (restOfVector_ > 0) {
      --restOfVector_;
    } else if (!reached.isRow || !passesQuickly(instruction, reached.tiles[0])) {
      inspector_->checkData(instruction, registers_, taints_, reached.tiles);
    }
    return;
  }
  reach(instruction);
  const bool isRow = tiles_.size() == 1 && tiles_[0].runs == 1 && tiles_[0].first.laneStep == 1;
  reached = {.tiles = tiles_, .isKnown = true, .isRow = isRow};
  if (!isRow) {
    return;
  }
  const Run& row = tiles_[0].first;
  const bool isPlainStore = row.lane == 0 && step.size == registers_[step.operands[2]].width();
  if (step.kind == Step::Kind::Load ? canBorrow(step, row) : isPlainStore) {
    reached.row = row.data;
    reached.bytes = static_cast<size_t>(row.count) * step.size;
  }
}

void Machine::moveTiles(const Step& step, std::span<const Tile> tiles) {
  if (step.kind == Step::Kind::Store) {
    OPENREG_KERNEL(storeTiles)(tiles, step.size, registers_[step.operands[2]].read());
    return;
  }
  Register& result = registers_[step.result];
  int64_t reached = 0;
  for (const Tile& tile : tiles) {
    reached += int64_t{tile.runs} * tile.first.count;
  }
  const bool coversAllNeeded =
      reached == result.lanes() || (tiles.size() == 1 && coversNeededLanes(step, tiles[0].first));
  if (!coversAllNeeded) {
    fillWithOthers(step);
  } else if (
      reached == result.lanes() && registers_[step.operands[0]].form() == Register::kUniform) {
    result.setUniform(loadWord(tiles.front().first.data, step.size));
    return;
  }
  OPENREG_KERNEL(loadTiles)(tiles, step.size, result.overwrite());
  result.settle();
}

void Machine::listTiles(const Instruction& instruction) {
  Register& pointers = registers_[instruction.operands[0]];
  Register& mask = registers_[instruction.operands[1]];
  const int32_t lanes = pointers.lanes();
  const int64_t size = sizeOf(instruction.type);
  const bool isUniform = mask.form() == Register::kUniform;
  tiles_.clear();
  if (isUniform && mask.word() == 0) {
    return;
  }
  if (pointers.isRampOrUniform() && (isUniform || mask.form() == Register::kBox)) {
    Ramp ramp = pointers.ramp(lanes);
    const auto rows = static_cast<int32_t>(ramp.rows);
    const auto columns = static_cast<int32_t>(ramp.columns);
    Box box = isUniform ? Box{rows, columns, 0, rows, 0, columns} : mask.box();
    if (box.regroup(ramp.columns) || ramp.regroup(box.columns)) {
      addTiles(ramp, box, size, tiles_);
      return;
    }
  }
  OPENREG_KERNEL(findTiles)(
      {pointers.read<int64_t>(), static_cast<size_t>(lanes)},
      isUniform ? nullptr : mask.read<int32_t>(), size, tiles_);
}

bool Machine::isCheckedAsVector(const Instruction& instruction) {
  if (restOfVector_ > 0) {
    --restOfVector_;
    return true;
  }
  const int64_t bytes = instruction.alignment;
  const int64_t elements = bytes / sizeOf(instruction.type);
  if (elements < 2 || instruction.op == Op::Atomic || tiles_.size() != 1) {
    return false;
  }
  Tile vectors = tiles_[0];
  if (vectors.first.count != 1 || vectors.bytesApart != bytes) {
    return false;
  }
  vectors.first.count = static_cast<int32_t>(elements);
  vectors.first.laneStep = 0;
  vectors.first.data = memory_.find(vectors.first.pointer, vectors.runs * bytes);
  if (vectors.first.data == nullptr || !passesQuickly(instruction, vectors)) {
    return false;
  }
  restOfVector_ = elements - 1;
  return true;
}

void Machine::reach(const Instruction& instruction) {
  const int64_t size = sizeOf(instruction.type);
  listTiles(instruction);
  const bool needsChecks = inspector_ != nullptr && !isCheckedAsVector(instruction);
  if (needsChecks) {
    inspector_->checkPointers(instruction, registers_, taints_, tiles_);
  }
  for (Tile& tile : tiles_) {
    const int64_t lowest = tile.lowestPointer();
    char* const data = memory_.find(lowest, tile.extent(size));
    const int64_t steps = lowest | tile.bytesApart | (tile.first.count > 1 ? size : 0);
    if (data == nullptr || (steps & (std::max<int64_t>(size, instruction.alignment) - 1)) != 0) {
      reachElements(instruction);
      break;
    }
    tile.first.data = data + (tile.first.pointer - lowest);
  }
  if (needsChecks) {
    inspector_->checkData(instruction, registers_, taints_, tiles_);
  }
}

void Machine::reachElements(const Instruction& instruction) {
  const int64_t size = sizeOf(instruction.type);
  const int64_t alignment = std::max<int64_t>(size, instruction.alignment);
  for (const Tile& tile : std::exchange(tiles_, {})) {
    for (int32_t index = 0; index < tile.runs; ++index) {
      const Run run = tile.run(index);
      for (int32_t i = 0; i < run.count; ++i) {
        const int64_t pointer = run.pointer + (i * size);
        char* const data = memory_.find(pointer, size);
        if (data != nullptr && (pointer & (alignment - 1)) == 0) {
          tiles_.push_back({{pointer, data, 1, run.laneOf(i), 1}});
          continue;
        }
        const Program& program = executable_.program;
        const std::string access = program.name + "'s " +
            describeAccess(program, arguments_, {id_, run.laneOf(i)}, instruction, pointer);
        throw data == nullptr ? Fault(700, "an illegal memory access was encountered", access)
                              : Fault(716, "misaligned address", access);
      }
    }
  }
}

bool Machine::updateAtomically(const Step& step) {
  const Instruction& instruction = *step.instruction;
  const std::vector<Operand>& operands = instruction.operands;
  const int64_t size = sizeOf(instruction.type);
  const int64_t width = widthOf(Lane::Own, instruction.type);
  const Coding coding(instruction.type);
  reach(instruction);
  char* olds = nullptr;
  if (instruction.result) {
    olds = registers_[step.result].overwrite();
    std::memset(olds, 0, instruction.result->lanes * width);
  }
  static std::mutex mutex; // Against the kernels of other streams.
  const std::scoped_lock lock(mutex);
  bool changes = false;
  const auto update = [&](char* element, int32_t lane) {
    const Word old = loadWord(element, size);
    if (olds != nullptr) {
      storeWord(olds + (lane * width), width, old);
    }
    if (step.function.onWords != nullptr) {
      const Word updated = step.function.onWords(
          coding.toLane(old), registers_.at(operands[2], lane), registers_.at(operands[3], lane));
      storeWord(element, size, coding.toBits(updated));
      changes |= loadWord(element, size) != old;
    }
  };
  for (const Tile& tile : tiles_) {
    for (int32_t index = 0; index < tile.runs; ++index) {
      const Run run = tile.run(index);
      for (int32_t i = 0; i < run.count; ++i) {
        update(run.data + (i * size), run.laneOf(i));
      }
    }
  }
  if (instruction.result) {
    registers_[step.result].settle();
  }
  return changes;
}

} // namespace openreg::machine

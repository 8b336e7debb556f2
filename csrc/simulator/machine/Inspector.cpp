#include "simulator/machine/Inspector.h"

#include <c10/util/StringUtil.h>

#include <algorithm>
#include <cstring>

namespace openreg::machine {
namespace {

/// A wide atomic is a sum, not a lock, and would fill the record of signals.
constexpr size_t kMostSignals = 64;

} // namespace

Inspector::Inspector(
    const Executable& executable, const Arguments& arguments, sanitizer::Inspection& inspection)
    : executable_(executable),
      program_(executable.program),
      arguments_(arguments),
      inspection_(inspection),
      origins_(arguments.buffers.size()),
      races_(executable.synchronizes),
      globalHistory_(executable.logOfSmallestElement) {
  origins_[0].mayBeWritten = true;
  origins_[0].earlier = &earlier_[0];
  for (size_t index = 1; index < origins_.size(); ++index) {
    const Buffer& buffer = arguments.buffers[index];
    Origin& origin = origins_[index];
    origin.allocation = inspection.operandAt(buffer.first);
    origin.earlier = &earlier_[origin.allocation.begin];
    findGaps(buffer, origin);
    for (size_t other = 1; other < origins_.size(); ++other) {
      origin.mayBeWritten |= program_.parameters[other - 1].mayBeWritten &&
          arguments.buffers[other].begin == buffer.begin;
    }
  }
}

void Inspector::findGaps(const Buffer& buffer, Origin& origin) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < buffer.sizes.size(); ++i) {
    // A stride of zero often stands for an axis that the kernel indexes by itself, as in `gather`.
    if (buffer.sizes[i] == 0 || buffer.strides[i] == 0) {
      return;
    }
    if (buffer.sizes[i] > 1) {
      axes.push_back({buffer.sizes[i], buffer.strides[i] * buffer.itemSize});
    }
  }
  std::ranges::sort(axes, {}, &Axis::stride);
  origin.extent = origin.row = buffer.itemSize;
  for (const auto& [size, stride] : axes) {
    if (stride < origin.extent) { // Its rows interleave, so there is no telling.
      origin.axes.clear();
      origin.extent = 0;
      return;
    }
    if (stride == origin.row) {
      origin.row *= size;
    } else {
      origin.axes.insert(origin.axes.begin(), {size, stride});
    }
    origin.extent += stride * (size - 1);
  }
}

void Inspector::switchTo(const Coordinates& id, Registers& registers, OnChipMemory& onChip) {
  registers_ = &registers;
  onChip_ = &onChip;
  globalHistory_.clear();
  id_ = id;
  races_.switchTo(id);
}

void Inspector::checkPointers(
    const Instruction& instruction,
    Registers& registers,
    Taints& taints,
    std::span<const Tile> tiles) {
  const int64_t size = sizeOf(instruction.type);
  current_ = &instruction;
  if (taints.isActive() &&
      (taints.mayHaveAny(instruction.operands[0]) || taints.mayHaveAny(instruction.operands[1]))) {
    checkTaintedPointers(instruction, registers, taints);
  }
  for (const Tile& tile : tiles) {
    const int64_t lowest = tile.lowestPointer();
    if (isOnChip(lowest)) {
      checkArrayBounds(instruction, tile);
      continue;
    }
    const size_t index = arguments_.originOf(lowest);
    if (!arguments_.isWild(lowest) && origins_[index].axes.empty() &&
        arguments_.buffers[index].holds(addressOf(lowest), tile.extent(size))) {
      continue;
    }
    for (int32_t i = 0; i < tile.runs; ++i) {
      checkBounds(instruction, tile.run(i).pointer, tile.first.count * size);
    }
  }
}

bool Inspector::mayWrapOnPurpose(int64_t pointer, int64_t shortfall) {
  if (program_.threadCount() == 0) {
    return false;
  }
  const auto meant = static_cast<int64_t>(static_cast<uint64_t>(pointer) + shortfall);
  const size_t origin = arguments_.originOf(meant);
  return arguments_.isWild(meant) || !arguments_.buffers[origin].holds(addressOf(meant), 1);
}

void Inspector::checkTaintedPointers(
    const Instruction& instruction, Registers& registers, Taints& taints) {
  const Operand& pointers = instruction.operands[0];
  const Operand& mask = instruction.operands[1];
  for (int64_t lane = 0; lane < pointers.lanes; ++lane) {
    if (const Taint& taint = taints.at(mask, lane); taint.isUnknown()) {
      reportUnwritten(taint, "it decides a mask, at " + instruction.line);
    }
    if (registers.at(mask, lane) == 0) {
      continue;
    }
    const Taint& taint = taints.at(pointers, lane);
    if (taint.isUnknown()) {
      reportUnwritten(taint, "it decides an address, at " + instruction.line);
    }
    const int64_t pointer = registers.at(pointers, lane);
    if (taint.kind == Taint::Kind::Wrapped && !mayWrapOnPurpose(pointer, taint.amount) &&
        isNew("offset-overflow")) {
      report(
          "offset-overflow",
          c10::str(
              " makes a pointer from a 32-bit offset that has wrapped.\n  earlier: it wrapped at ",
              program_.instructions[taint.source].line,
              "\n  now:     ", access(instruction, pointer), "\n  meant:   ",
              describePointer(
                  program_, arguments_, pointer + taint.amount, sizeOf(instruction.type)),
              "\n  fix:     ",
              advice("convert an index with .to(tl.int64)", "cast an index to int64_t"),
              " before it is multiplied"));
    }
  }
}

void Inspector::checkBounds(const Instruction& instruction, int64_t pointer, int64_t bytes) {
  const size_t index = arguments_.originOf(pointer);
  const int64_t address = addressOf(pointer);
  const int64_t size = sizeOf(instruction.type);
  const auto reportAt = [&](int64_t bad, const std::string& where, const char* fix) {
    if (!isNew("out-of-bounds")) {
      return;
    }
    report(
        "out-of-bounds",
        c10::str(
            " uses memory ", where, ".\n  now:     ",
            access(instruction, pointer + ((bad - address) / size * size)), "\n  fix:     ", fix));
  };
  const char* const guard =
      advice("mask the lanes that are out of range", "check the index against the size");
  if (arguments_.isWild(pointer)) {
    reportAt(address, "beyond all addresses", guard);
    return;
  }
  if (index == 0) {
    const sanitizer::Allocation& allocation = allocationOf(pointer);
    if (allocation.written != nullptr && address + bytes > allocation.end()) {
      reportAt(allocation.end(), "past the end of an allocation", guard);
    }
    return;
  }
  const Buffer& buffer = arguments_.buffers[index];
  const std::string& name = program_.parameters[index - 1].name;
  if (!buffer.holds(address, bytes) && buffer.first != 0) {
    reportAt(
        buffer.holds(address, 0) ? buffer.end : address,
        c10::str(
            "outside `", name, "`",
            program_.threadCount() == 0 ? c10::str(", of shape ", c10::IntArrayRef(buffer.sizes))
                                        : "",
            ", whose storage has offsets ", (buffer.begin - buffer.first) / size, " to ",
            ((buffer.end - buffer.first) / size) - 1),
        guard);
  }
  if (buffer.first == 0 && !buffer.sizes.empty()) {
    reportAt(address, "through `" + name + "`, which is empty", guard);
  }
  const Origin& origin = origins_[index];
  const int64_t end = std::min(address + bytes - buffer.first, origin.extent);
  for (int64_t at = std::max<int64_t>(address - buffer.first, 0);
       !origin.axes.empty() && at < end;) {
    int64_t within = at;
    for (const auto& [count, stride] : origin.axes) {
      within -= std::min(within / stride, count - 1) * stride;
    }
    if (within >= origin.row) {
      reportAt(
          buffer.first + at,
          c10::str(
              "between the elements of `", name, "`, of shape ", c10::IntArrayRef(buffer.sizes),
              " and strides ", c10::IntArrayRef(buffer.strides)),
          "use its strides and mask its rows, or pass tensor.contiguous()");
      return;
    }
    at += origin.row - within;
  }
}

const sanitizer::Allocation& Inspector::allocationOf(int64_t pointer) {
  const size_t index = arguments_.originOf(pointer);
  sanitizer::Allocation& allocation = origins_[index].allocation;
  const int64_t address = addressOf(pointer);
  if (address >= allocation.begin && address < allocation.end()) {
    return allocation;
  }
  if (index == 0) {
    allocation = inspection_.allocationAt(address);
    origins_[0].earlier = &earlier_[allocation.begin];
    return allocation;
  }
  static constexpr sanitizer::Allocation kNotFollowed; // It is out of bounds, and was let pass.
  return kNotFollowed;
}

bool Inspector::passesQuickly(const Instruction& instruction, const Tile& tile) {
  const int64_t pointer = tile.first.pointer;
  if (isOnChip(pointer)) {
    return passesQuicklyOnChip(instruction, tile);
  }
  const int64_t size = tile.extent(sizeOf(instruction.type));
  const size_t index = arguments_.originOf(pointer);
  const int64_t address = addressOf(pointer);
  Origin& origin = origins_[index];
  sanitizer::WrittenBytes* const written = origin.allocation.written;
  const int64_t offset = address - origin.allocation.begin;
  const bool isStore = instruction.op == Op::Store;
  if (written == nullptr || !origin.axes.empty() ||
      !arguments_.buffers[index].holds(address, size)) {
    return false;
  }
  if (!isStore && !written->all() && !written->all(offset, offset + size)) {
    return false;
  }
  if (origin.mayBeWritten && program_.threadCount() > 1 &&
      !globalHistory_.isPrivate(instruction, tile)) {
    return false;
  }
  if (origin.mayBeWritten &&
      !races_.isPrivate(instruction, {address, size, 1, 0}, *origin.earlier)) {
    return false;
  }
  if (isStore) {
    if (!written->all()) {
      written->set(offset, offset + size, true);
    }
    origin.lastStore = instruction.line;
  }
  (isStore ? origin.writes : origin.reads).add(address, address + size);
  return true;
}

void Inspector::checkData(
    const Instruction& instruction,
    Registers& registers,
    Taints& taints,
    std::span<const Tile> tiles) {
  current_ = &instruction;
  if (instruction.result && taints.isActive()) {
    taints.clean(*instruction.result);
    const Operand& others = instruction.operands[2];
    const bool passesOn = instruction.op == Op::Load && taints.mayHaveAny(others);
    for (int64_t lane = 0; passesOn && lane < instruction.result->lanes; ++lane) {
      if (registers.at(instruction.operands[1], lane) == 0) {
        taints.set(*instruction.result, lane, taints.at(others, lane));
      }
    }
  }
  isInHistory_ = false;
  globalHistory_.beginAccess();
  onChip_->history().beginAccess();
  // A plain store may release a lock too.
  signals_ = executable_.synchronizes &&
      (instruction.op == Op::Atomic ||
       (instruction.op == Op::Store && instruction.operands[0].lanes == 1));
  for (size_t i = 0, runs = 0; signals_ && i < tiles.size(); ++i) {
    runs += tiles[i].runs;
    signals_ = runs <= kMostSignals;
  }
  for (const Tile& tile : tiles) {
    if (isOnChip(tile.first.pointer)) {
      checkOnChip(instruction, taints, tile);
    } else {
      checkTile(instruction, registers, taints, tile);
    }
  }
}

void Inspector::checkTile(
    const Instruction& instruction, Registers& registers, Taints& taints, const Tile& tile) {
  const size_t index = arguments_.originOf(tile.first.pointer);
  const bool isStore = instruction.op == Op::Store;
  const bool isAtomic = instruction.op == Op::Atomic;
  const Footprint footprint = Footprint::of(tile, sizeOf(instruction.type));
  Origin& origin = origins_[index];
  const sanitizer::Allocation& allocation = allocationOf(tile.lowestPointer());
  const bool isAllWritten = allocation.written != nullptr && allocation.written->all() &&
      footprint.end() <= allocation.end();
  for (int32_t i = 0; (!isAllWritten || taints.isActive()) && i < tile.runs; ++i) {
    if (!isStore) {
      checkWritten(instruction, tile.run(i), taints);
    }
    if (instruction.writes()) {
      markWritten(instruction, tile.run(i), taints);
    }
  }
  if (origin.mayBeWritten && !isAtomic) {
    checkThreads(globalHistory_, instruction, tile);
  }
  if ((origin.mayBeWritten || isAtomic) &&
      !races_.isPrivate(instruction, footprint, *origin.earlier)) {
    for (int32_t i = 0; i < tile.runs; ++i) {
      checkRaces(instruction, registers, tile.run(i));
    }
  }
  if (isStore) {
    origin.lastStore = instruction.line;
  }
  noteUse(instruction, index, footprint);
}

void Inspector::noteUse(const Instruction& instruction, size_t index, const Footprint& footprint) {
  const auto holdsIt = [&](const Buffer& buffer) {
    return buffer.holds(footprint.begin, footprint.end() - footprint.begin);
  };
  if (index == 0) {
    index = std::ranges::find_if(arguments_.buffers, holdsIt) - arguments_.buffers.begin();
  }
  if (index == origins_.size() || !holdsIt(arguments_.buffers[index])) {
    return;
  }
  Origin& origin = origins_[index];
  if (instruction.op != Op::Atomic) {
    footprint.addTo(instruction.writes() ? origin.writes : origin.reads);
  } else if (instruction.writes()) {
    footprint.addTo(origin.atomics);
  }
}

void Inspector::checkWritten(const Instruction& instruction, const Run& run, Taints& taints) {
  const sanitizer::Allocation& allocation = allocationOf(run.pointer);
  const int64_t size = sizeOf(instruction.type);
  const int64_t first = addressOf(run.pointer) - allocation.begin;
  if (allocation.written == nullptr || allocation.written->all(first, first + (run.count * size))) {
    return;
  }
  for (int64_t i = 0; i < run.count; ++i) {
    if (allocation.written->all(first + (i * size), first + ((i + 1) * size))) {
      continue;
    }
    const Taint taint{
        Taint::Kind::Unwritten, executable_.indexOf(instruction), run.pointer + (i * size)};
    readUnwritten(instruction, run.laneOf(i), taint, taints);
  }
}

void Inspector::readUnwritten(
    const Instruction& instruction, int32_t lane, const Taint& taint, Taints& taints) {
  if (instruction.writes() && instruction.as<Update>().combiner != Op::Exchange) {
    reportUnwritten(taint, "the new value depends on the old");
  }
  if (instruction.result) {
    taints.activate();
    taints.set(*instruction.result, lane, taint);
  }
}

void Inspector::markWritten(const Instruction& instruction, const Run& run, Taints& taints) {
  const sanitizer::Allocation& allocation = allocationOf(run.pointer);
  const int64_t size = sizeOf(instruction.type);
  const int64_t first = addressOf(run.pointer) - allocation.begin;
  if (allocation.written != nullptr) {
    allocation.written->set(first, first + (run.count * size), true);
  }
  const Operand& values = instruction.operands.back();
  for (int64_t i = 0; taints.isActive() && taints.mayHaveAny(values) && i < run.count; ++i) {
    const Taint& taint = taints.at(values, run.laneOf(i));
    if (!taint.isUnknown()) {
      continue;
    }
    if (taint.kind == Taint::Kind::Garbage || instruction.op == Op::Atomic) {
      reportUnwritten(
          taint, "with what it makes of that, " + access(instruction, run.pointer + (i * size)));
    }
    if (allocation.written != nullptr) { // A copy only passes it on.
      allocation.written->set(first + (i * size), first + ((i + 1) * size), false);
    }
  }
}

void Inspector::checkRaces(const Instruction& instruction, Registers& registers, const Run& run) {
  const int64_t size = sizeOf(instruction.type);
  const int64_t address = addressOf(run.pointer);
  History& history = races_.history();
  if (!std::exchange(isInHistory_, true)) {
    history.begin(instruction);
  }
  std::optional<History::Conflict> conflict;
  if (instruction.op == Op::Store) {
    conflict = history.write(address, run.count, size, [&](int64_t i) {
      const Word value = registers.at(instruction.operands[2], run.laneOf(i));
      return std::memcmp(run.data + (i * size), &value, size) == 0;
    });
  } else if (instruction.op == Op::Load || !instruction.result) {
    // Like a load, an atomic sum conflicts only with a store. One whose result is used is a signal.
    conflict = history.read(address, run.count, size);
  }
  if (signals_) {
    history.signal(address, instruction.result.has_value());
  }
  if (conflict && isNew("program-race")) {
    const int64_t place = run.pointer + (conflict->address - address);
    const History::Use& earlier = conflict->earlier;
    report(
        "program-race",
        c10::str(
            " has two ", advice("program", "block"),
            "s that use the same element in no order.\n  earlier: ",
            describe(program_, {earlier.program}),
            earlier.instruction->op == Op::Store ? " stored to" : " used", " it, at ",
            earlier.instruction->line, "\n  now:     ", access(instruction, place),
            "\n  fix:     give each ", advice("program", "block"),
            " its own elements, or use atomics or a second launch"));
  }
}

void Inspector::checkBranch(const Instruction& instruction, Taints& taints) {
  current_ = &instruction;
  for (const Operand& mask : instruction.operands) {
    for (int64_t lane = 0; taints.mayHaveAny(mask) && lane < mask.lanes; ++lane) {
      if (const Taint& taint = taints.at(mask, lane); taint.isUnknown()) {
        reportUnwritten(taint, "it decides a branch or a loop, at " + instruction.line);
      }
    }
  }
}

void Inspector::reportUnexpected(
    const Instruction& instruction, Registers& registers, Taints& taints) {
  const auto& message = instruction.as<Message>();
  const Operand& holds = instruction.operands[0];
  current_ = &instruction;
  for (int32_t lane = 0; lane < holds.lanes; ++lane) {
    const bool isGarbage = taints.isActive() && taints.at(holds, lane).isUnknown();
    if (registers.at(holds, lane) != 0 || isGarbage || !isNew(message.kind)) {
      continue;
    }
    const Word value = registers.at(instruction.operands[1], lane);
    std::string shown;
    if (arguments_.originOf(value) != 0 && !arguments_.isWild(value)) {
      shown = " has " + describePointer(program_, arguments_, value, 1) + " bytes";
    } else if (message.showsValue) {
      shown = c10::str(" has ", value);
    }
    report(
        message.kind.c_str(),
        c10::str(
            " ", message.text, ".\n  now:     ", describe(program_, {id_, lane}), shown, ", at ",
            instruction.line, "\n  fix:     ", message.fix));
  }
}

void Inspector::finish() {
  for (size_t index = 1; index < origins_.size(); ++index) {
    Origin& origin = origins_[index];
    const Buffer& buffer = arguments_.buffers[index];
    const auto touch = [&](ByteSet& bytes, sanitizer::Touch how) {
      if (!bytes.isEmpty()) {
        inspection_.touch(buffer.first, how, bytes.begin(), bytes.end(), bytes.count());
      }
    };
    touch(origin.reads, sanitizer::Touch::Read);
    touch(origin.atomics, sanitizer::Touch::Atomic);
    touch(origin.writes, sanitizer::Touch::Write);
    const sanitizer::WrittenBytes* const written = origin.allocation.written;
    const int64_t first = buffer.first - origin.allocation.begin;
    if (written == nullptr || !program_.parameters[index - 1].mayBeWritten ||
        !origin.axes.empty() || written->all(first, first + origin.extent)) {
      continue;
    }
    int64_t offset = 0; // Of the first that is unwritten.
    for (int64_t step = int64_t{1} << 40U; step > 0; step /= 2) {
      const int64_t bytes = (offset + step) * buffer.itemSize;
      offset += bytes <= origin.extent && written->all(first, first + bytes) ? step : 0;
    }
    *origin.allocation.remark = c10::str(
        program_.name, ", launched at ", inspection_.callSite(), ", left `",
        program_.parameters[index - 1].name, "` at offset ", offset, " unwritten",
        origin.lastStore.empty() ? "" : ". It stores at ", origin.lastStore);
  }
}

std::string Inspector::access(const Instruction& instruction, int64_t pointer) const {
  Agent agent{id_};
  const Operand& pointers = instruction.operands[0];
  for (int32_t lane = 0; &instruction == current_ && !agent.lane && lane < pointers.lanes; ++lane) {
    if (registers_->at(pointers, lane) == pointer &&
        registers_->at(instruction.operands[1], lane) != 0) {
      agent.lane = lane;
    }
  }
  return describeAccess(program_, arguments_, agent, instruction, pointer);
}

void Inspector::reportUnwritten(const Taint& taint, const std::string& now) {
  if (const Instruction& source = program_.instructions[taint.source]; source.op == Op::Undefine) {
    if (isNew("bad-barrier")) {
      report(
          "bad-barrier",
          c10::str(
              " uses what a shuffle took from a lane that was absent.\n  earlier: ",
              describe(program_, {id_, static_cast<int32_t>(taint.amount)}), " shuffles, at ",
              source.line, "\n  now:     ", now,
              "\n  fix:     have every lane that the mask names make the call"));
    }
    return;
  }
  if (!isNew("uninitialized-read")) {
    return;
  }
  report(
      "uninitialized-read",
      c10::str(
          " uses an element that nothing wrote.\n  earlier: ",
          access(program_.instructions[taint.source], taint.amount), "\n  now:     ", now,
          "\n  fix:     ", advice("mask that lane", "write it first"),
          ", or use torch.zeros instead of torch.empty"));
}

bool Inspector::isNew(std::string_view kind) {
  return reported_.emplace(kind, current_->original != nullptr ? current_->original : current_)
      .second;
}

void Inspector::report(const char* kind, const std::string& text) {
  const std::string& launch = inspection_.callSite();
  inspection_.report(
      {kind,
       c10::str(kind, ": ", program_.name, text, "\n  launch:  ", launch),
       program_.name,
       {current_->line, launch}});
}

} // namespace openreg::machine

#include "simulator/triton/Inspector.h"

#include <c10/util/StringUtil.h>

#include <algorithm>
#include <cstring>

namespace openreg::triton {
namespace {

/// A wide atomic is a sum, not a lock, and would fill the record of signals.
constexpr size_t kMostSignals = 64;

} // namespace

Inspector::Inspector(
    const Program& program, const Arguments& arguments, sanitizer::Inspection& inspection)
    : program_(program),
      arguments_(arguments),
      inspection_(inspection),
      targets_(arguments.buffers.size()) {
  targets_[0].mayBeWritten = true;
  for (size_t origin = 1; origin < targets_.size(); ++origin) {
    const Buffer& buffer = arguments.buffers[origin];
    targets_[origin].allocation = inspection.operandAt(buffer.first);
    findGaps(buffer, targets_[origin]);
    for (size_t other = 1; other < targets_.size(); ++other) {
      targets_[origin].mayBeWritten |= program.parameters[other - 1].mayBeWritten &&
          arguments.buffers[other].begin == buffer.begin;
    }
  }
}

void Inspector::findGaps(const Buffer& buffer, Target& target) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < buffer.sizes.size(); ++i) {
    // A stride of zero often stands for an axis that the kernel indexes by itself, as in `gather`.
    if (buffer.sizes[i] == 0 || buffer.strides[i] == 0) {
      return;
    }
    if (buffer.sizes[i] > 1) {
      axes.emplace_back(buffer.strides[i] * buffer.itemSize, buffer.sizes[i]);
    }
  }
  std::ranges::sort(axes);
  target.extent = target.row = buffer.itemSize;
  for (const auto& [stride, size] : axes) {
    if (stride < target.extent) { // Its rows interleave, so there is no telling.
      target.axes.clear();
      target.extent = 0;
      return;
    }
    if (stride == target.row) {
      target.row *= size;
    } else {
      target.axes.emplace(target.axes.begin(), stride, size);
    }
    target.extent += stride * (size - 1);
  }
}

void Inspector::switchTo(const Coordinates& id) {
  id_ = id;
  races_.switchTo(id);
}

void Inspector::checkPointers(
    const Instruction& instruction,
    const Registers& registers,
    Taints& taints,
    std::span<const Run> runs) {
  const auto* const pointers = registers.lanes<int64_t>(instruction.operands[0]);
  const auto* const mask = registers.lanes<int32_t>(instruction.operands[1]);
  const int64_t size = instruction.details[0];
  current_ = &instruction;
  for (int64_t lane = 0; taints.isActive() && lane < instruction.count; ++lane) {
    if (const Taint& taint = taints.at(instruction.operands[1], lane); taint.isUnknown()) {
      reportUnwritten(taint, "it decides a mask, at " + instruction.line);
    }
    const Taint& taint = taints.at(instruction.operands[0], lane);
    if (mask[lane] != 0 && taint.isUnknown()) {
      reportUnwritten(taint, "it decides an address, at " + instruction.line);
    }
    if (mask[lane] != 0 && taint.kind == Taint::Kind::Wrapped && isNew("offset-overflow")) {
      report(
          "offset-overflow",
          c10::str(
              " makes a pointer from a 32-bit offset that has wrapped.\n  earlier: it wrapped at ",
              program_.instructions[taint.source].line,
              "\n  now:     ", access(instruction, pointers[lane]), "\n  meant:   ",
              describePointer(program_, arguments_, pointers[lane] + taint.amount, size),
              "\n  fix:     convert an index with .to(tl.int64) before it is multiplied"));
    }
  }
  for (const Run& run : runs) {
    checkBounds(instruction, pointers[run.lane], run.count * size);
  }
}

void Inspector::checkBounds(const Instruction& instruction, int64_t pointer, int64_t bytes) {
  const size_t origin = arguments_.originOf(pointer);
  const int64_t address = addressOf(pointer);
  const int64_t size = instruction.details[0];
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
  constexpr const char* kMask = "mask the lanes that are out of range";
  if (arguments_.isWild(pointer)) {
    reportAt(address, "beyond all addresses", kMask);
    return;
  }
  if (origin == 0) {
    const sanitizer::Allocation& allocation = allocationOf(pointer);
    if (allocation.written != nullptr && address + bytes > allocation.end()) {
      reportAt(allocation.end(), "past the end of an allocation", kMask);
    }
    return;
  }
  const Buffer& buffer = arguments_.buffers[origin];
  const std::string& name = program_.parameters[origin - 1].name;
  if (!buffer.holds(address, bytes) && buffer.first != 0) {
    reportAt(
        buffer.holds(address, 0) ? buffer.end : address,
        c10::str(
            "outside `", name, "`, of shape ", c10::IntArrayRef(buffer.sizes),
            ", whose storage has offsets ", (buffer.begin - buffer.first) / size, " to ",
            ((buffer.end - buffer.first) / size) - 1),
        kMask);
  }
  if (buffer.first == 0 && !buffer.sizes.empty()) {
    reportAt(address, "through `" + name + "`, which is empty", kMask);
  }
  const Target& target = targets_[origin];
  const int64_t end = std::min(address + bytes - buffer.first, target.extent);
  for (int64_t at = std::max<int64_t>(address - buffer.first, 0);
       !target.axes.empty() && at < end;) {
    int64_t within = at;
    for (const auto& [stride, count] : target.axes) {
      within -= std::min(within / stride, count - 1) * stride;
    }
    if (within >= target.row) {
      reportAt(
          buffer.first + at,
          c10::str(
              "between the elements of `", name, "`, of shape ", c10::IntArrayRef(buffer.sizes),
              " and strides ", c10::IntArrayRef(buffer.strides)),
          "use its strides and mask its rows, or pass tensor.contiguous()");
      return;
    }
    at += target.row - within;
  }
}

const sanitizer::Allocation& Inspector::allocationOf(int64_t pointer) {
  const size_t origin = arguments_.originOf(pointer);
  sanitizer::Allocation& allocation = targets_[origin].allocation;
  const int64_t address = addressOf(pointer);
  if (address >= allocation.begin && address < allocation.end()) {
    return allocation;
  }
  if (origin == 0) {
    allocation = inspection_.allocationAt(address);
    return allocation;
  }
  static constexpr sanitizer::Allocation kNotFollowed; // It is out of bounds, and was let pass.
  return kNotFollowed;
}

void Inspector::checkData(
    const Instruction& instruction,
    const Registers& registers,
    Taints& taints,
    std::span<const Run> runs) {
  const auto* const pointers = registers.lanes<int64_t>(instruction.operands[0]);
  const bool isStore = instruction.opcode == Opcode::Store;
  const bool writes = isStore || !instruction.functions.empty();
  for (int64_t lane = 0; instruction.result && taints.isActive() && lane < instruction.count;
       ++lane) {
    taints.at(*instruction.result, lane) = {};
  }
  bool hasBegun = false;
  for (const Run& run : runs) {
    const int64_t pointer = pointers[run.lane];
    if (!isStore) {
      checkWritten(instruction, pointer, run, taints);
    }
    if (writes) {
      markWritten(instruction, pointer, run, taints);
    }
    Target& target = targets_[arguments_.originOf(pointer)];
    if (target.mayBeWritten || instruction.opcode == Opcode::Atomic) {
      if (!std::exchange(hasBegun, true)) {
        races_.begin(instruction);
      }
      checkRaces(instruction, registers, pointer, run);
      // A plain store may release a lock too.
      const bool signals =
          instruction.opcode == Opcode::Atomic || (isStore && instruction.count == 1);
      if (signals && program_.synchronizes && runs.size() <= kMostSignals) {
        races_.signal(addressOf(pointer), instruction.result.has_value());
      }
    }
    target.lastStore = isStore ? std::string_view(instruction.line) : target.lastStore;
    const int64_t address = addressOf(pointer);
    const Buffer& buffer = arguments_.buffers[arguments_.originOf(pointer)];
    if (instruction.opcode != Opcode::Atomic &&
        buffer.holds(address, run.count * instruction.details[0])) {
      (writes ? target.writes : target.reads)
          .add(address, address + (run.count * instruction.details[0]));
    }
  }
}

void Inspector::checkWritten(
    const Instruction& instruction, int64_t pointer, const Run& run, Taints& taints) {
  const sanitizer::Allocation& allocation = allocationOf(pointer);
  const int64_t size = instruction.details[0];
  const int64_t first = addressOf(pointer) - allocation.begin;
  if (allocation.written == nullptr || allocation.written->all() ||
      allocation.written->all(first, first + (run.count * size))) {
    return;
  }
  const auto source = static_cast<int32_t>(&instruction - program_.instructions.data());
  for (int64_t i = 0; i < run.count; ++i) {
    if (allocation.written->all(first + (i * size), first + ((i + 1) * size))) {
      continue;
    }
    const Taint taint{Taint::Kind::Unwritten, source, pointer + (i * size)};
    if (!instruction.functions.empty() && !instruction.text.starts_with("exchange")) {
      reportUnwritten(taint, "the new value depends on the old");
    }
    if (instruction.result) {
      taints.activate();
      taints.at(*instruction.result, run.lane + i) = taint;
    }
  }
}

void Inspector::markWritten(
    const Instruction& instruction, int64_t pointer, const Run& run, Taints& taints) {
  const sanitizer::Allocation& allocation = allocationOf(pointer);
  const int64_t size = instruction.details[0];
  const int64_t first = addressOf(pointer) - allocation.begin;
  if (allocation.written != nullptr) {
    allocation.written->set(first, first + (run.count * size), true);
  }
  for (int64_t i = 0; taints.isActive() && i < run.count; ++i) {
    const Taint& taint = taints.at(instruction.operands.back(), run.lane + i);
    if (!taint.isUnknown()) {
      continue;
    }
    if (taint.kind == Taint::Kind::Garbage || instruction.opcode == Opcode::Atomic) {
      reportUnwritten(
          taint, "with what it makes of that, " + access(instruction, pointer + (i * size)));
    }
    if (allocation.written != nullptr) { // A copy only passes it on.
      allocation.written->set(first + (i * size), first + ((i + 1) * size), false);
    }
  }
}

void Inspector::checkRaces(
    const Instruction& instruction, const Registers& registers, int64_t pointer, const Run& run) {
  const int64_t size = instruction.details[0];
  const int64_t address = addressOf(pointer);
  std::optional<Races::Conflict> conflict;
  if (instruction.opcode == Opcode::Store) {
    const Register& values = instruction.operands[2];
    conflict = races_.write(address, run.count, size, [&](int64_t i) {
      const char* const value = registers.lanes<char>(values) + ((run.lane + i) * values.width);
      return std::memcmp(run.data + (i * size), value, size) == 0;
    });
  } else if (instruction.opcode == Opcode::Load || !instruction.result) {
    // Like a load, an atomic sum conflicts only with a store. One whose result is used is a signal.
    conflict = races_.read(address, run.count, size);
  }
  if (conflict && isNew("program-race")) {
    const int64_t place = pointer + (conflict->address - address);
    const Races::Use& earlier = conflict->earlier;
    report(
        "program-race",
        c10::str(
            " has two programs that use the same element in no order.\n  earlier: program ",
            describe(earlier.program),
            earlier.instruction->opcode == Opcode::Store ? " stored to" : " used", " it, at ",
            earlier.instruction->line, "\n  now:     ", access(instruction, place),
            "\n  fix:     give each program its own elements, or use atomics or a second launch"));
  }
}

void Inspector::checkBranch(const Instruction& instruction, Taints& taints) {
  current_ = &instruction;
  if (const Taint& taint = taints.at(instruction.operands[0], 0); taint.isUnknown()) {
    reportUnwritten(taint, "it decides a branch or a loop, at " + instruction.line);
  }
}

void Inspector::finish() {
  for (size_t origin = 1; origin < targets_.size(); ++origin) {
    Target& target = targets_[origin];
    const Buffer& buffer = arguments_.buffers[origin];
    for (Coverage* each : {&target.reads, &target.writes}) {
      if (!each->isEmpty()) {
        inspection_.touch(
            buffer.first, each == &target.writes, each->begin(), each->end(), each->count());
      }
    }
    const sanitizer::WrittenBytes* const written = target.allocation.written;
    const int64_t first = buffer.first - target.allocation.begin;
    if (written == nullptr || !program_.parameters[origin - 1].mayBeWritten ||
        !target.axes.empty() || written->all(first, first + target.extent)) {
      continue;
    }
    int64_t offset = 0; // Of the first that is unwritten.
    for (int64_t step = int64_t{1} << 40U; step > 0; step /= 2) {
      const int64_t bytes = (offset + step) * buffer.itemSize;
      offset += bytes <= target.extent && written->all(first, first + bytes) ? step : 0;
    }
    *target.allocation.remark = c10::str(
        program_.name, ", launched at ", inspection_.callSite(), ", left `",
        program_.parameters[origin - 1].name, "` at offset ", offset, " unwritten",
        target.lastStore.empty() ? "" : ". It stores at ", target.lastStore);
  }
}

std::string Inspector::access(const Instruction& instruction, int64_t pointer) const {
  return describeAccess(program_, arguments_, id_, instruction, pointer);
}

void Inspector::reportUnwritten(const Taint& taint, const std::string& now) {
  if (!isNew("uninitialized-read")) {
    return;
  }
  report(
      "uninitialized-read",
      c10::str(
          " uses an element that nothing wrote.\n  earlier: ",
          access(program_.instructions[taint.source], taint.amount), "\n  now:     ", now,
          "\n  fix:     mask that lane, or use torch.zeros instead of torch.empty"));
}

bool Inspector::isNew(std::string_view kind) {
  return reported_.emplace(kind, current_).second;
}

void Inspector::report(const char* kind, const std::string& text) {
  const std::string& launch = inspection_.callSite();
  inspection_.report(
      {kind,
       c10::str(kind, ": ", program_.name, text, "\n  launch:  ", launch),
       program_.name,
       {current_->line, launch}});
}

} // namespace openreg::triton

#include "simulator/machine/Memory.h"

#include <c10/util/StringUtil.h>

#include "runtime/Pointers.h"
#include "runtime/Window.h"

namespace openreg::machine {

std::string describe(const Coordinates& program) {
  return c10::str("(", program[0], ", ", program[1], ", ", program[2], ")");
}

std::string describe(const Program& program, const Agent& agent) {
  if (program.threadCount() == 0) {
    return "program " + describe(agent.program);
  }
  std::string text = "block " + describe(agent.program);
  if (agent.lane) {
    const auto [x, y, z] = program.threads;
    text += ", thread " + describe({*agent.lane % x, *agent.lane / x % y, *agent.lane / x / y});
  }
  return text;
}

Memory::Memory(const Arguments& arguments, OnChipMemory& onChip)
    : arguments_(arguments), onChip_(onChip) {
  ranges_.reserve(arguments.buffers.size());
  for (const Buffer& each : arguments.buffers) {
    ranges_.push_back({tagged(each.begin, ranges_.size()), each.end - each.begin, each.data});
  }
}

char* Memory::findElsewhere(int64_t pointer, int64_t size) {
  if (arguments_.isWild(pointer)) {
    return nullptr;
  }
  const int64_t address = addressOf(pointer);
  Range& segment = ranges_[0];
  if (!segment.holds(address, size)) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const orPointerAttributes found = attributesOf(reinterpret_cast<const void*>(address));
    auto* const base = static_cast<char*>(found.base);
    segment = {
        reinterpret_cast<int64_t>(base), base == nullptr ? 0 : static_cast<int64_t>(found.size),
        found.type == orMemoryTypeDevice ? toWindow(base) : base};
  }
  return segment.holds(address, size) ? segment.translate(address) : nullptr;
}

std::string describePointer(
    const Program& program, const Arguments& arguments, int64_t pointer, int64_t size) {
  if (const Array* const array = isOnChip(pointer) ? arrayNear(program, pointer) : nullptr) {
    const int64_t offset = pointer - array->address;
    return c10::str(
        "`", array->name, "` at offset ",
        (array->count == 1 ? offset : offset % array->stride) / size);
  }
  size_t origin = arguments.originOf(pointer);
  if (arguments.isWild(pointer)) { // It has most likely come from the nearest.
    const auto distance = [&](size_t each) {
      const auto difference = static_cast<uint64_t>(pointer) - tagged(0, each);
      return std::min(difference, -difference);
    };
    origin = 0;
    for (size_t each = 1; each < arguments.buffers.size(); ++each) {
      if (!arguments.buffers[each].isTensor) {
        continue;
      }
      origin = distance(each) < distance(origin) ? each : origin;
    }
  }
  if (origin == 0 || !arguments.buffers[origin].isTensor) {
    return c10::str("the address 0x", std::hex, pointer);
  }
  const int64_t offset = (pointer - arguments.words[origin - 1]) / size;
  return c10::str("`", program.parameters[origin - 1].name, "` at offset ", offset);
}

std::string describeAccess(
    const Program& program,
    const Arguments& arguments,
    const Agent& agent,
    const Instruction& instruction,
    int64_t pointer) {
  const char* verb = " loads ";
  if (instruction.writes()) {
    verb = instruction.op == Op::Store ? " stores to " : " atomically updates ";
  }
  return c10::str(
      describe(program, agent), verb,
      describePointer(program, arguments, pointer, sizeOf(instruction.type)), ", at ",
      instruction.line);
}

} // namespace openreg::machine

"""Finishes a kernel's instructions: what each pointer may touch, and where each register lies."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from openreg._simulator.triton.code import Instruction, Label, Opcode, Register, Value

_ACCESSES = (Opcode.LOAD, Opcode.STORE, Opcode.ATOMIC)
# The functions through which the sanitizer follows an offset that has wrapped.
_OFFSET_ARITHMETIC = {"to.i64.i32", "to.i32.i64"} | {
    f"{name}.{lane}" for name in ("add", "sub", "mul", "shl", "advance") for lane in ("i32", "i64")
}
_ALIGNMENT = 64


class _Flow:
    """Which instructions compute each register, in any order."""

    def __init__(self, instructions: list[Instruction]) -> None:
        self._writers: defaultdict[Register, list[Instruction]] = defaultdict(list)
        for each in instructions:
            if each.result and each.opcode == Opcode.COMPUTE:
                self._writers[each.result.register].append(each)

    def behind(
        self, values: Iterable[Value], follow: Callable[[Instruction], Iterable[Value]]
    ) -> set[Register]:
        """The registers of `values`, and those that they come from through chosen operands."""
        found: set[Register] = set()
        pending = list(values)
        while pending:
            if (register := pending.pop().register) not in found:
                found.add(register)
                pending += (each for writer in self._writers[register] for each in follow(writer))
        return found


def _offset_operands(instruction: Instruction) -> Iterable[Value]:
    name = instruction.text
    if name.startswith("select."):
        return instruction.operands[1:]
    return instruction.operands if name in _OFFSET_ARITHMETIC or name.startswith("copy.") else ()


def _pointer_operands(instruction: Instruction) -> Iterable[Value]:
    operands = instruction.operands[: 1 if instruction.text.startswith("advance.") else None]
    return (each for each in operands if each.lane == "i64")


def _registers_of(instruction: Instruction) -> Iterator[Register]:
    return (each.register for each in (*instruction.operands, instruction.result) if each)


def _allocate(instructions: list[Instruction], places: dict[Label, int], size: int) -> int:
    """Gives each register an offset past `size`, and returns the new size.

    Reusing those that are dead keeps a program within the processor's caches.
    """
    spans: dict[Register, list[int]] = {}
    for index, instruction in enumerate(instructions):
        for register in _registers_of(instruction):
            if register.offset is None:
                spans.setdefault(register, [index, index])[1] = index
        if instruction.target and (top := places[instruction.target]) <= index:
            for span in spans.values():  # What a loop is given must last through it.
                span[1] = index if span[0] < top <= span[1] else span[1]
    starts, ends = defaultdict(list), defaultdict(list)
    for register, (first, last) in spans.items():
        starts[first].append(register)
        ends[last].append(register)
    dead: defaultdict[int, list[Register]] = defaultdict(list)
    size += -size % _ALIGNMENT
    for index in range(len(instructions)):
        for register in starts[index]:
            if dead[register.size]:
                register.offset = dead[register.size].pop().offset
            else:
                register.offset = size
                size += register.size + -register.size % _ALIGNMENT
        for register in ends[index]:
            dead[register.size].append(register)
    return size


def _locate(value: Value | None) -> tuple[int, int] | None:
    if value is None or value.register.offset is None:
        return None
    return value.register.offset + value.start * value.width, value.width


def assemble(
    items: list[Instruction | Label], parameters: list[Value], size: int
) -> dict[str, Any]:
    """The registers that have an offset already lie within `size`."""
    everything = [each for each in items if isinstance(each, Instruction)]
    flow = _Flow(everything)
    effects = [each for each in everything if each.opcode != Opcode.COMPUTE]
    needed = flow.behind(
        (value for each in effects for value in each.operands), lambda each: each.operands
    )

    instructions: list[Instruction] = []
    places: dict[Label, int] = {}
    for item in items:
        if isinstance(item, Label):
            places[item] = len(instructions)
            continue
        is_needed = item.result is None or item.result.register in needed
        if item.opcode == Opcode.ATOMIC and not is_needed:
            item.result = None
        if is_needed or item.opcode != Opcode.COMPUTE:
            instructions.append(item)

    accesses = [each for each in effects if each.opcode in _ACCESSES]
    offsets = flow.behind((each.operands[0] for each in accesses), _offset_operands)
    loads = (each.operands[0] for each in accesses if each.opcode != Opcode.STORE)
    stores = (each.operands[0] for each in accesses if each.opcode == Opcode.STORE or each.text)
    read, written = flow.behind(loads, _pointer_operands), flow.behind(stores, _pointer_operands)
    size = _allocate(instructions, places, size)
    return {
        "register_bytes": size,
        "parameters": [
            (each.dtype, each.register in read, each.register in written) for each in parameters
        ],
        "instructions": [
            (
                each.opcode,
                each.text,
                _locate(each.result),
                [_locate(value) for value in each.operands],
                each.lanes,
                [places[each.target]] if each.target else each.details,
                each.line,
                each.opcode == Opcode.COMPUTE
                and each.text in _OFFSET_ARITHMETIC
                and each.result is not None
                and each.result.register in offsets,
            )
            for each in instructions
        ],
    }

"""Finishes a kernel: drops dead code, finds what each pointer may touch, and numbers registers."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from openreg._C.machine import Op, Type
from openreg._simulator.machine.code import Code, Draft, Label
from openreg._simulator.machine.program import (
    Instruction,
    Operand,
    Parameter,
    Program,
    RegisterType,
    Target,
    Update,
)
from openreg._simulator.machine.values import TYPES, Register, Value, is_pointer

_ACCESSES = (Op.Load, Op.Store, Op.Atomic)
# The operations through which the sanitizer follows an offset that has wrapped.
_OFFSET_ARITHMETIC = {
    (op, type)
    for op in (Op.Add, Op.Sub, Op.Mul, Op.ShiftLeft, Op.Advance, Op.ToI32, Op.ToI64)
    for type in (Type.I32, Type.I64)
} | {(Op.ToI64, Type.U32)}


def _has_effect(draft: Draft) -> bool:
    return draft.result is None or draft.op in _ACCESSES


def _writes(access: Draft) -> bool:
    return access.op != Op.Load and access.attributes != Update(None)


def _may_disturb(draft: Draft) -> bool:
    return draft.op in (Op.Store, Op.Atomic) or draft.target is not None


class _Flow:
    """Which instructions compute each register, in any order."""

    def __init__(self, drafts: list[Draft]) -> None:
        self._writers: defaultdict[Register, list[Draft]] = defaultdict(list)
        for each in drafts:
            if each.result and not _has_effect(each):
                self._writers[each.result.register].append(each)

    def behind(
        self, values: Iterable[Value], follow: Callable[[Draft], Iterable[Value]]
    ) -> set[Register]:
        """The registers of `values`, and those that they come from through chosen operands."""
        found: set[Register] = set()
        pending = list(values)
        while pending:
            if (register := pending.pop().register) not in found:
                found.add(register)
                pending += (each for writer in self._writers[register] for each in follow(writer))
        return found


def _offset_operands(draft: Draft) -> Iterable[Value]:
    if draft.op == Op.Select:
        return draft.operands[1:]
    if draft.op == Op.Copy or (draft.op, draft.type) in _OFFSET_ARITHMETIC:
        return draft.operands
    return ()


def _pointer_operands(draft: Draft) -> Iterable[Value]:
    if draft.op in (Op.Mul, Op.ShiftLeft):  # These make an index.
        return ()
    operands = draft.operands[:1] if draft.op == Op.Advance else draft.operands
    return (each for each in operands if each.bits == "i64")


def _registers_of(draft: Draft) -> Iterator[Register]:
    return (each.register for each in (*draft.operands, draft.result) if each)


def _size_class(register: Register) -> int:
    return (register.lanes * register.width - 1).bit_length()


class _Numbering:
    """A register that is dead gives its storage to a later one, which keeps a program in cache."""

    def __init__(self, code: Code, drafts: list[Draft], places: dict[Label, int]) -> None:
        self.types: list[RegisterType] = []
        self._numbers: dict[Register, int] = {}
        self._by_type: dict[RegisterType, int] = {}
        for each in (*code.fixed, *code.parameters):
            self._add(each.register, len(self.types))
        starts, ends = defaultdict(list), defaultdict(list)
        self.lifetimes = self._lifetimes(drafts, places)
        for register, (first, last) in self.lifetimes.items():
            starts[first].append(register)
            ends[last].append(register)
        free: defaultdict[int, list[int]] = defaultdict(list)  # Storages, by their size.
        for position in range(len(drafts)):
            for register in starts[position]:
                spare = free[_size_class(register)]
                self._add(register, spare.pop() if spare else len(self.types))
            for register in ends[position]:
                free[_size_class(register)].append(self.types[self._numbers[register]].storage)

    def _add(self, register: Register, storage: int) -> None:
        initial = register.constant or 0
        type = RegisterType(register.lanes, register.width, storage, initial, register.is_kept)
        self._numbers[register] = self._by_type.setdefault(type, len(self.types))
        if self._numbers[register] == len(self.types):
            self.types.append(type)

    def _lifetimes(
        self, drafts: list[Draft], places: dict[Label, int]
    ) -> dict[Register, list[int]]:
        """The first and the last instruction that needs each register that has no number yet."""
        lifetimes: dict[Register, list[int]] = {}
        for position, draft in enumerate(drafts):
            for register in _registers_of(draft):
                lasts = register.is_kept or register.constant is not None
                if lasts and register not in self._numbers:
                    self._add(register, len(self.types))
                if register not in self._numbers:
                    lifetimes.setdefault(register, [position, position])[1] = position
            if draft.target and (top := places[draft.target]) <= position:
                for lifetime in lifetimes.values():  # What a loop is given must last through it.
                    if lifetime[0] < top <= lifetime[1]:
                        lifetime[1] = position
        return lifetimes

    def operand(self, value: Value) -> Operand:
        return Operand(
            self._numbers[value.register], value.start, 1 if value.is_splat else value.lanes
        )


def _drop_unused(items: list[Draft | Label], needed: set[Register]) -> Iterator[Draft | Label]:
    for item in items:
        if isinstance(item, Label) or item.result is None or item.result.register in needed:
            yield item
        elif _has_effect(item):
            if item.op == Op.Atomic:
                item.result = None
            yield item


def assemble(code: Code, name: str) -> Program:
    """The parameters are named by their positions."""
    code.emit(Draft(Op.Return))
    everything = [each for each in code.items if isinstance(each, Draft)]
    flow = _Flow(everything)
    effects = list(filter(_has_effect, everything))
    used = (value for each in effects for value in each.operands)
    drafts: list[Draft] = []
    places: dict[Label, int] = {}
    for item in _drop_unused(code.items, flow.behind(used, lambda each: each.operands)):
        if isinstance(item, Label):
            places[item] = len(drafts)
        else:
            drafts.append(item)

    accesses = [each for each in effects if each.op in _ACCESSES]
    offsets = flow.behind((each.operands[0] for each in accesses), _offset_operands)
    loads = (each.operands[0] for each in accesses if each.op != Op.Store)
    stores = (each.operands[0] for each in accesses if _writes(each))
    read, written = flow.behind(loads, _pointer_operands), flow.behind(stores, _pointer_operands)
    numbering = _Numbering(code, drafts, places)

    # How many instructions before each may change memory, or let another program run.
    disturbances = [0, *itertools.accumulate(_may_disturb(each) for each in drafts)]

    def may_borrow(draft: Draft) -> bool:
        if draft.op != Op.Load or draft.result is None:
            return False
        first, last = numbering.lifetimes[draft.result.register]
        return disturbances[first] == disturbances[last + 1]

    def finish(draft: Draft) -> Instruction:
        is_arithmetic = (draft.op, draft.type) in _OFFSET_ARITHMETIC
        return Instruction(
            op=draft.op,
            type=draft.type,
            result=numbering.operand(draft.result) if draft.result else None,
            operands=tuple(map(numbering.operand, draft.operands)),
            attributes=Target(places[draft.target]) if draft.target else draft.attributes,
            rounding=draft.rounding,
            makes_offset=bool(is_arithmetic and draft.result and draft.result.register in offsets),
            may_borrow=may_borrow(draft),
            is_volatile=draft.is_volatile,
            alignment=draft.alignment,
            line=draft.line,
        )

    parameters = [
        Parameter(
            name=str(position),
            position=position,
            type=TYPES.get(each.dtype, Type.I64),
            is_pointer=is_pointer(each.dtype),
            may_be_read=each.register in read,
            may_be_written=each.register in written,
        )
        for position, each in enumerate(code.parameters)
    ]
    return Program(name, parameters, numbering.types, list(map(finish, drafts)))

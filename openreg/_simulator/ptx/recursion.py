"""A recursive function has one copy, which its calls branch to, and a frame on a stack."""

from collections.abc import Iterator

from openreg._simulator.ptx.calls import CallGraph, Item, branch, branch_if_equal, callee_of
from openreg._simulator.ptx.flow import Flow
from openreg._simulator.ptx.source import Source
from openreg._simulator.ptx.syntax import (
    Address,
    Declaration,
    Operand,
    Statement,
    Symbol,
    Variable,
)

# A GPU's default stack of 1 KiB holds fewer.
MOST_FRAMES = 128

_STACK = Symbol("the stack")
_FRAME = Variable("the frame", 64)  # The address of the running subroutine's.
_CALLER = Address(_FRAME, 0)  # Holds the number of the call that it returns to.
_ALIGNMENT = 16
_REGISTER_BYTES = 8


def _statement(name: str, line: str, *operands: Operand) -> Statement:
    opcode, *modifiers = name.split(".")
    return Statement(opcode, tuple(modifiers), list(operands), None, line)


def _shifted(address: Operand, offset: int) -> Address:
    assert isinstance(address, Address)
    return address._replace(offset=address.offset + offset)


def _copy(what: Declaration, source: Operand, target: Operand, line: str) -> Iterator[Item]:
    size = min(what.alignment, _REGISTER_BYTES)
    part = Variable(f"a part of {size} bytes", 8 * size)
    for offset in range(0, what.size, size):
        yield _statement(f"ld.local.b{part.bits}", line, part, _shifted(source, offset))
        yield _statement(f"st.local.b{part.bits}", line, _shifted(target, offset), part)


class Subroutine:
    """Its frame has its caller's number, its places in memory, and the registers that it saves."""

    def __init__(self, source: Source, graph: CallGraph, name: str) -> None:
        self.name, self.signature = name, source.signature(name)
        self.entry = Symbol(f"the start of {name}")
        self.returns: list[Symbol] = []
        self.places: dict[str, Operand] = {}
        body, self._end_of_places = graph.bodies[name], _REGISTER_BYTES
        for each in (*self.signature.places, *body.declarations):
            if each.space in ("param", "local"):
                self._end_of_places += -self._end_of_places % each.alignment
                self.places[each.name] = Address(_FRAME, self._end_of_places)
                self._end_of_places += each.size
        self._end_of_places += -self._end_of_places % _REGISTER_BYTES

        blocks = Flow(body.items).blocks
        registers = {key: each for block in blocks for key, each in block.written.items()}
        # What each call that may come back here would overwrite, and is needed after it.
        self._endangered = {
            id(call): [registers[key] for key in sorted(block.live_out & registers.keys())]
            for block in blocks
            for call in block.statements[-1:]
            if call.opcode == "call" and callee_of(call) in graph.cycles[name]
        }
        saved = max(map(len, self._endangered.values()), default=0)
        self.size = self._end_of_places + saved * _REGISTER_BYTES
        self.size += -self.size % _ALIGNMENT

    def saved_around(self, call: Statement) -> dict[Variable, Address]:
        """`call` is the very statement of its body."""
        return {
            each: Address(_FRAME, self._end_of_places + position * _REGISTER_BYTES)
            for position, each in enumerate(self._endangered.get(id(call), ()))
        }

    def call(
        self, given: list[Operand], saved: dict[Variable, Address], callers_size: int, line: str
    ) -> Iterator[Item]:
        """`given` has the caller's place for each result, and then for each argument."""
        pairs = [
            (each, theirs, _shifted(self.places[each.name], callers_size))
            for each, theirs in zip(self.signature.places, given, strict=True)
        ]
        count = len(self.signature.results)
        number, back = len(self.returns), Symbol(f"return {len(self.returns)} from {self.name}")
        self.returns.append(back)
        for register, slot in saved.items():
            yield _statement(f"st.local.b{max(register.bits, 32)}", line, slot, register)
        for each, theirs, own in pairs[count:]:
            yield from _copy(each, theirs, own, line)
        yield _statement("add.u64", line, _FRAME, _FRAME, callers_size)
        yield _statement("st.local.b32", line, _CALLER, number)
        yield branch(self.entry, line)
        yield back
        yield _statement("sub.u64", line, _FRAME, _FRAME, callers_size)
        for each, theirs, own in pairs[:count]:
            yield from _copy(each, own, theirs, line)
        for register, slot in saved.items():
            yield _statement(f"ld.local.b{max(register.bits, 32)}", line, register, slot)

    def leave(self, line: str) -> Iterator[Item]:
        """Needs all of its calls to have been made."""
        number = Variable("the caller", 32)
        yield _statement("ld.local.b32", line, number, _CALLER)
        for position, back in enumerate(self.returns[:-1]):
            yield from branch_if_equal(number, position, back, line)
        yield branch(self.returns[-1], line)


class Stack:
    def __init__(self, subroutines: list[Subroutine]) -> None:
        largest = max(each.size for each in subroutines)
        self._limit = Address(_STACK, MOST_FRAMES * largest)
        # A call writes its arguments before it is checked.
        size = self._limit.offset + 2 * largest
        self.declaration = Declaration("local", _STACK.name, size, _ALIGNMENT, 8, [])

    def start(self, line: str) -> Statement:
        return _statement("mov.u64", line, _FRAME, _STACK)

    def check(self, subroutine: Subroutine, line: str) -> Iterator[Item]:
        has_room, body = Variable("room", 1), Symbol(f"the body of {subroutine.name}")
        yield _statement("setp.lt.u64", line, has_room, _FRAME, self._limit)
        yield branch(body, line, has_room)
        yield _statement("trap.stack", line)
        yield body

"""PTX's loads, stores and atomics."""

import contextlib
from collections.abc import Iterator

from openreg._C.machine import Op
from openreg._simulator.machine import accesses
from openreg._simulator.machine.code import Draft
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import Value
from openreg._simulator.ptx.frame import Frame, dtype_of, is_unsigned
from openreg._simulator.ptx.syntax import Address, Operand, Statement, listed, width_of

RULES = Rules()

_SPACES = ("global", "shared", "local", "const", "param")
_UPDATES = {
    "inc": Op.Increment,
    "dec": Op.Decrement,
    "add": Op.Add,
    "and": Op.And,
    "or": Op.Or,
    "xor": Op.Xor,
    "min": Op.Min,
    "max": Op.Max,
}


def space_of(statement: Statement) -> str:
    """Empty for a generic address."""
    spaces = (each.partition("::")[0] for each in statement.modifiers)
    return next((each for each in spaces if each in _SPACES), "")


def _pointers(frame: Frame, statement: Statement, address: Operand, dtype: str) -> Iterator[Value]:
    """To each element in turn."""
    if not isinstance(address, Address) or width_of(statement.types[0]) > 64:
        raise frame.unsupported(statement)
    pointer = frame.pointer_to(address, space_of(statement)).typed(f"*{dtype}")
    while True:
        yield pointer
        pointer = accesses.advance(frame.code, pointer, frame.code.constant(1, "i32"))


def moved_type(statement: Statement) -> str:
    """A float moves as its bits."""
    type = statement.types[0]
    return type if type[0] in "su" else f"b{width_of(type)}"


def _is_synchronizing(statement: Statement) -> bool:
    is_strong = statement.has("volatile", "relaxed", "acquire", "release")
    return is_strong and space_of(statement) in ("", "global")


@contextlib.contextmanager
def _qualified(frame: Frame, statement: Statement) -> Iterator[None]:
    """Marks the accesses that are emitted inside. A vector is aligned as a whole."""
    first = len(frame.code.items)
    yield
    drafts = (each for each in frame.code.items[first:] if isinstance(each, Draft))
    made = [each for each in drafts if each.op in (Op.Load, Op.Store, Op.Atomic)]
    made[0].alignment = len(made) * width_of(statement.types[0]) // 8
    for each in made:
        each.is_volatile = statement.has("volatile", "relaxed", "acquire", "release")


@RULES.of("ld", "ldu")
def load(frame: Frame, statement: Statement) -> None:
    type, targets = moved_type(statement), listed(statement.operands[0])
    pointers = _pointers(frame, statement, statement.operands[1], dtype_of(type))
    read = accesses.poll if _is_synchronizing(statement) else accesses.load
    mask = frame.mask
    with _qualified(frame, statement):
        values = [read(frame.code, next(pointers), mask) for _ in targets]
    for target, value in zip(targets, values, strict=True):
        frame.put(target, value, type)


@RULES.of("st")
def store(frame: Frame, statement: Statement) -> None:
    type, sources = moved_type(statement), listed(statement.operands[1])
    pointers = _pointers(frame, statement, statement.operands[0], dtype_of(type))
    write = accesses.exchange if _is_synchronizing(statement) else accesses.store
    mask = frame.mask
    with _qualified(frame, statement):
        for source in sources:
            write(frame.code, next(pointers), frame.get(source, type), mask)


def _update(frame: Frame, statement: Statement, pointer: Value, *values: Value) -> Value:
    code, mask = frame.code, frame.mask
    if statement.has("exch"):
        return accesses.exchange(code, pointer, values[0], mask)
    if statement.has("cas"):
        return accesses.compare_and_swap(code, pointer, values[0], values[1], mask)
    name = next((each for each in statement.modifiers if each in _UPDATES), None)
    if name is None:
        raise frame.unsupported(statement)
    by_magnitude = name in ("min", "max", "inc", "dec") and is_unsigned(statement.types[0])
    return accesses.update(code, _UPDATES[name], pointer, values[0], mask, by_magnitude)


@RULES.of("atom", "red")
def _atomic(frame: Frame, statement: Statement) -> None:
    type, operands = statement.types[0], list(statement.operands)
    targets = listed(operands.pop(0)) if statement.opcode == "atom" else []
    pointers = _pointers(frame, statement, operands.pop(0), dtype_of(type))
    olds = []
    for sources in zip(*map(listed, operands[: 2 if statement.has("cas") else 1]), strict=True):
        elements = zip(*(frame.get_elements(each, type) for each in sources), strict=True)
        olds.append([_update(frame, statement, next(pointers), *each) for each in elements])
    for target, old in zip(targets, olds, strict=False):
        frame.put_elements(target, old, type)


@RULES.of("membar", "fence", "prefetch", "prefetchu", "nanosleep", "griddepcontrol")
def _nothing(frame: Frame, statement: Statement) -> None:
    """The machine has no caches, and keeps every access in order."""


@RULES.of("createpolicy")
def _policy(frame: Frame, statement: Statement) -> None:
    frame.put(statement.operands[0], frame.code.constant(0, "i64"), "b64")

"""What only a whole kernel has: parameters, generic addresses, `printf` and `assert`."""

from openreg._C.machine import Op, Space
from openreg._simulator.machine import accesses
from openreg._simulator.machine.code import Draft
from openreg._simulator.machine.numbers import convert, narrow
from openreg._simulator.machine.program import Message
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import Value, lane_of
from openreg._simulator.ptx import memory
from openreg._simulator.ptx.flow import variables_written
from openreg._simulator.ptx.frame import dtype_of
from openreg._simulator.ptx.syntax import (
    Address,
    Operand,
    Statement,
    Symbol,
    Variable,
    bits_of,
    listed,
)
from openreg._simulator.ptx.threads import Threads

RULES = Rules()

# By the modifiers of a `trap`. The lowering of calls adds those that have one.
_TRAPS = {
    (): "__trap()",
    ("pointer",): "the pointer is to a function that takes these arguments",
    ("stack",): "the recursion fits in the thread's stack",
}


@RULES.of("ld")
def _load(frame: Threads, statement: Statement) -> None:
    """A parameter at a known place is in a register."""
    targets, address = statement.operands[:2]
    if not isinstance(address, Address) or not frame.is_parameter(address.base):
        memory.load(frame, statement)
        return
    assert isinstance(address.base, Symbol)
    code, type = frame.code, memory.moved_type(statement)
    for position, target in enumerate(listed(targets)):
        bits = frame.parameter_bits(
            address.base.name, address.offset + position * bits_of(type) // 8
        )
        dtype = dtype_of(type)
        frame.put(target, narrow(code, convert(code, bits, lane_of(dtype)), dtype), type)


@RULES.of("cvta")
def _convert_address(frame: Threads, statement: Statement) -> None:
    """The spaces do not overlap, so an address is the same in its own and as a generic one."""
    type = statement.types[0]
    frame.put(statement.operands[0], frame.get(statement.operands[1], type), type)


@RULES.of("isspacep")
def _is_in_space(frame: Threads, statement: Statement) -> None:
    code, address = frame.code, frame.get(statement.operands[1], "u64")
    space = memory.space_of(statement)
    result = code.test(Op.Less, 2**31, address) if space == "global" else code.constant(0, "i1")
    for each in frame.arrays.values():
        if each.space == {"shared": Space.Shared, "local": Space.Local}.get(space):
            offset = code.apply(Op.Sub, address, each.address)
            is_inside = code.test(
                Op.LessOrEqual, offset, each.copies * each.stride, is_unsigned=True
            )
            result = code.apply(Op.Or, result, is_inside)
    frame.put(statement.operands[0], result, "pred")


def _slot(frame: Threads, operand: Operand, dtype: str) -> Value:
    assert isinstance(operand, Address)
    return frame.pointer_to(operand, "local").typed(f"*{dtype}")


@RULES.of("vprintf")
def _print(frame: Threads, statement: Statement) -> None:
    code, mask = frame.code, frame.mask
    results, arguments = map(listed, statement.operands)
    pointers = [accesses.load(code, _slot(frame, each, "i64"), mask) for each in arguments]
    code.emit(Draft(Op.Printf, operands=[mask, *pointers]))
    for each in results:
        accesses.store(code, _slot(frame, each, "i32"), code.constant(0, "i32"), mask)


def _condition_text(frame: Threads, call: Statement) -> str:
    """Follows the first argument back to the string that it points to."""
    position = next(at for at, each in enumerate(frame.statements) if each is call)
    wanted = listed(call.operands[1])[0]
    for each in reversed(frame.statements[:position]):
        is_written = isinstance(wanted, Variable) and wanted in variables_written(each)
        if is_written or (each.opcode == "st" and each.operands[0] == wanted):
            wanted = each.operands[1]
        if isinstance(wanted, Symbol) and wanted.name in frame.declarations:
            text = bytes(map(int, frame.declarations[wanted.name].initializer))
            return text.rstrip(b"\0").decode(errors="replace")
    return "?"


@RULES.of("__assertfail", "trap")
def _fail(frame: Threads, statement: Statement) -> None:
    is_trap = statement.opcode == "trap"
    text = _TRAPS[statement.modifiers] if is_trap else _condition_text(frame, statement)
    frame.code.emit(
        Draft(Op.Assert, operands=[frame.code.invert(frame.mask)], attributes=Message(text))
    )


@RULES.of("")
def _directive(frame: Threads, statement: Statement) -> None:
    """The list of a switch's targets, which `calls` has used."""

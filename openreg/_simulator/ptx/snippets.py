"""Inline PTX, which runs for each lane of its operands."""

import re

from openreg._simulator.machine.code import Code
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import Shape, Value
from openreg._simulator.ptx import arithmetic, conversions, logic, memory
from openreg._simulator.ptx.frame import Frame
from openreg._simulator.ptx.syntax import Lines, Statement, Variable, read_body

_OWN_RULES = Rules()
_BITS_BY_CONSTRAINT = {"b": 1, "c": 16, "h": 16, "r": 32, "f": 32, "n": 32, "l": 64, "d": 64}


@_OWN_RULES.of("bar", "barrier")
def _barrier(frame: Frame, statement: Statement) -> None:
    """A program's lanes move in step."""
    if statement.has("red"):
        raise frame.unsupported(statement)


_RULES = arithmetic.RULES | conversions.RULES | logic.RULES | memory.RULES | _OWN_RULES


def run_snippet(
    code: Code, text: str, constraints: str, inputs: list[Value], shape: Shape
) -> list[Value]:
    """`constraints` are LLVM's, as in `=r,r`. The inputs and the results are bits."""
    listed = [each.strip() for each in constraints.split(",") if not each.strip().startswith("~")]
    operands: list[Variable] = []
    for position, constraint in enumerate(listed):
        letter = constraint.lstrip("=&")
        if letter.isdigit():  # An input that shares an output's register.
            operands.append(operands[int(letter)])
        elif letter in _BITS_BY_CONSTRAINT:
            operands.append(Variable(f"${position}", _BITS_BY_CONSTRAINT[letter]))
        else:
            raise code.unsupported(f"inline PTX with the constraint {constraint!r}")
    count = sum(each.startswith("=") for each in listed)
    if len(operands) - count != len(inputs):
        raise ValueError(
            f"{code.line}: the constraints {constraints!r} do not fit {len(inputs)} inputs."
        )
    frame = Frame(code, _RULES)
    frame.active = code.constant(-1, "i1", shape)
    for operand, value in zip(operands[count:], inputs, strict=True):
        frame.put(operand, value, f"b{8 * value.register.width}")
    text = re.sub(r"\$(\d+|\{\d+\})", lambda match: operands[int(match[1].strip("{}"))].name, text)
    registers = {each.name: each.bits for each in operands}
    for item in read_body(text.replace("%%", "%"), registers, Lines(code.line)).items:
        if isinstance(item, Statement):
            frame.run(item)
    return [frame.read(each) for each in operands[:count]]

"""Turns Triton's IR into the machine's instructions. Each module has the rules for one family."""

from typing import Any

from openreg._simulator.triton import ttir
from openreg._simulator.triton.assembly import assemble
from openreg._simulator.triton.code import NARROW_FLOATS, Register, Value
from openreg._simulator.triton.lowering import arithmetic, blocks, control, libdevice, memory
from openreg._simulator.triton.lowering.context import Context

_RULES = arithmetic.RULES | blocks.RULES | control.RULES | libdevice.RULES | memory.RULES
_WORD = 8


def lower(functions: dict[str, ttir.Operation], name: str, has_tf32: bool) -> dict[str, Any]:
    """Raises `NotImplementedError`, with the line, for what cannot run."""
    kernel = functions[name]
    dtypes = ["i32"] * 6 + list(ttir.parameters_of(kernel).values())
    words = [Value(Register(_WORD, _WORD * i), (), dtype) for i, dtype in enumerate(dtypes)]
    context = Context(_RULES, functions, words[:3], words[3:6], has_tf32)
    parameters = words[6:]
    values = [
        arithmetic.narrow(context, each, each.dtype) if each.dtype in NARROW_FLOATS else each
        for each in parameters
    ]
    control.inline(context, kernel, values)
    return assemble(context.items, parameters, _WORD * len(words))

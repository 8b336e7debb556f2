"""Turns Triton's IR into the machine's instructions. Each module has the rules for one family."""

from openreg._simulator.machine.assembly import assemble
from openreg._simulator.machine.numbers import narrow
from openreg._simulator.machine.program import Program
from openreg._simulator.machine.values import SHORT_FLOATS, Value
from openreg._simulator.triton import ttir
from openreg._simulator.triton.lowering import (
    arithmetic,
    blocks,
    control,
    descriptors,
    hints,
    inline_ptx,
    libdevice,
    memory,
)
from openreg._simulator.triton.lowering.context import Context, Numerics

_FAMILIES = (arithmetic, blocks, control, descriptors, hints, inline_ptx, libdevice, memory)
_RULES = {name: rule for family in _FAMILIES for name, rule in family.RULES.items()}


def _receive(context: Context, type: ttir.Type) -> Value:
    if type.is_descriptor:
        return descriptors.receive(context, type)
    value = context.parameter(type.dtype)
    return narrow(context, value, type.dtype) if type.dtype in SHORT_FLOATS else value


def lower(functions: dict[str, ttir.Operation], name: str, numerics: Numerics) -> Program:
    """Raises `NotImplementedError`, with the line, for what cannot run."""
    kernel = functions[name]
    context = Context(_RULES, hints.check, functions, numerics)
    context.line = kernel.line
    control.inline(
        context, kernel, [_receive(context, each) for each in kernel.parameters.values()]
    )
    return assemble(context, name)

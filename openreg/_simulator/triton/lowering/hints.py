"""What a kernel promises the compiler. The machine needs none of it, and the sanitizer checks it.

A GPU's code moves several elements at once on the strength of a promise. Kernels send the indices
past a tensor's end back to zero and still promise that they are contiguous, which is harmless, as
Triton's own tutorials and Inductor's templates do it. So an index of zero may always start anew.
"""

from openreg._C.machine import Op
from openreg._simulator.machine.accesses import address_of
from openreg._simulator.machine.code import Code
from openreg._simulator.machine.program import Message
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import Value, is_pointer, size_of
from openreg._simulator.triton.ttir import Operation

RULES = Rules()

_HINTS = {
    "tt.divisibility": "multiple_of",
    "tt.contiguity": "max_contiguous",
    "tt.constancy": "max_constancy",
}


def _message(hint: str) -> Message:
    return Message(
        f"promises the compiler `{hint}`, which is false",
        "false-hint",
        "remove the hint, or give it only for the arguments of which it is true",
    )


def _previous(code: Code, value: Value, axis: int) -> Value:
    """The neighbour of each lane along `axis`. The first is its own."""
    rank = len(value.shape)
    rows = code.permute(value, [axis, *(each for each in range(rank) if each != axis)])
    shifted = code.stack(rows.rows(0, 1), rows.rows(0, rows.shape[0] - 1))
    return code.permute(shifted, [*range(1, axis + 1), 0, *range(axis + 1, rank)])


def _holds(code: Code, hint: str, value: Value, axis: int, count: int) -> Value:
    size = value.shape[axis]
    integers = address_of(code, value) if is_pointer(value.dtype) else value
    is_multiple = code.test(Op.Equal, code.apply(Op.Rem, integers, count), 0)
    if size == 1:
        return is_multiple if hint == "multiple_of" else code.constant(-1, "i1")
    step = code.apply(Op.Sub, integers, _previous(code, integers, axis))
    follows = code.test(Op.Equal, step, size_of(value.dtype[1:]) if is_pointer(value.dtype) else 1)
    if hint == "multiple_of":  # It speaks of the first of each run of contiguous values.
        return code.apply(Op.Or, is_multiple, follows)
    place = code.apply(Op.Rem, code.along(code.range(0, size), axis, value.shape), count)
    is_first = code.test(Op.Equal, place, 0)
    if hint == "max_constancy":
        return code.apply(Op.Or, is_first, code.test(Op.Equal, step, 0))
    return code.apply(Op.Or, code.apply(Op.Or, is_first, follows), code.test(Op.Equal, integers, 0))


def check(code: Code, op: Operation, result: Value) -> None:
    """A hint is an attribute of the operation that computes the value."""
    if not result.lane.startswith("i"):
        return
    value = result.viewed(result.shape or (1,))
    for attribute, hint in _HINTS.items():
        counts = op.integers(attribute)
        if len(counts) == 1:
            counts *= len(value.shape)
        if len(counts) != len(value.shape) or max(counts) <= 1:
            continue
        end = code.skip_unless_inspected()
        for axis in (axis for axis, count in enumerate(counts) if count > 1):
            holds = _holds(code, hint, value, axis, counts[axis])
            if hint == "multiple_of":
                holds = _at_starts_of_other_axes(code, holds, axis)
            code.expect(holds, value, _message(f"{hint}(..., {counts[axis]})"))
        code.place(end)


def _at_starts_of_other_axes(code: Code, holds: Value, axis: int) -> Value:
    """Kernels promise one multiple for every axis, and mean the start of each contiguous row."""
    for other, size in enumerate(holds.shape):
        if other != axis and size > 1:
            is_later = code.test(
                Op.NotEqual, code.along(code.range(0, size), other, holds.shape), 0
            )
            holds = code.apply(Op.Or, holds, is_later)
    return holds


@RULES.of("llvm.intr.assume")
def _assume(code: Code, op: Operation, condition: Value) -> None:
    code.expect(condition, code.constant(0, "i64"), _message("assume")._replace(shows_value=False))

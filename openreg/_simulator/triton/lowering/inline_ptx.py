"""`tl.inline_asm_elementwise`."""

from openreg._C.machine import Op
from openreg._simulator.machine import bits
from openreg._simulator.machine.code import Code
from openreg._simulator.machine.numbers import convert, from_bits, to_bits, widened
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import Value, size_of
from openreg._simulator.ptx.snippets import run_snippet
from openreg._simulator.triton.ttir import Operation

RULES = Rules()


def _elements_in_a_register(dtype: str, pack: int) -> int:
    return min(max(1, 4 // size_of(dtype)), pack)


def _registers_of(code: Code, block: Value, groups: int, pack: int) -> list[Value]:
    """Each lane of a result has a group of `pack` neighbouring elements, or a part of one."""
    flat = to_bits(code, block).viewed((block.lanes,))
    if missing := groups * pack - block.lanes:
        flat = code.stack(flat, code.constant(0, flat.dtype, (missing,)))
    columns = code.permute(flat.viewed((groups, pack)), (1, 0))
    elements = [columns.rows(i, i + 1).viewed((groups,)) for i in range(pack)]
    count = _elements_in_a_register(block.dtype, pack)
    if count == 1:
        return elements
    width = 8 * size_of(block.dtype)
    return [bits.join(code, elements[i : i + count], width) for i in range(0, pack, count)]


def _elements_of(code: Code, register: Value, dtype: str, count: int) -> list[Value]:
    size = size_of(dtype)
    register = widened(code, register) if size == size_of("i64") else convert(code, register, "i32")
    later = [code.apply(Op.ShiftRight, register, 8 * size * i) for i in range(1, count)]
    return [register, *later]


@RULES.of("tt.elementwise_inline_asm")
def _run(code: Code, op: Operation, *blocks: Value) -> list[Value]:
    pack = op.integer("packed_element")
    # Within a reduction's function, the operands are blocks where the types say scalars.
    *blocks_alike, like = code.alike(*blocks, code.constant(0, "i32", op.types[0].shape))
    groups = -(-like.lanes // pack)
    inputs = [each for block in blocks_alike for each in _registers_of(code, block, groups, pack)]
    outputs = iter(run_snippet(code, op.string(), op.string("constraints"), inputs, (groups,)))
    results = []
    for type in op.types:
        count = _elements_in_a_register(type.dtype, pack)
        elements = [
            code.broadcast(each, (groups,)).viewed((1, groups))
            for _ in range(pack // count)
            for each in _elements_of(code, next(outputs), type.dtype, count)
        ]
        stacked = code.stack(*elements) if pack > 1 else elements[0]
        flat = code.permute(stacked, (1, 0)).viewed((groups * pack,)).rows(0, like.lanes)
        results.append(from_bits(code, flat, type.dtype).viewed(like.shape))
    return results

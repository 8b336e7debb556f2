"""Which elements a fused kernel reads and writes, worked out from its loops for handlers."""

from collections.abc import Iterator, Sequence
from typing import Any

import sympy  # type: ignore[import-untyped]
from torch._inductor.dependencies import MemoryDep, WeakDep
from torch._inductor.virtualized import V
from torch.utils._sympy.symbol import SymT, symbol_is_type

_MOVES = {"load", "store", "output"}
_SELECTS = {"masked", "where"}


def _strided(access: Any, known: set[sympy.Symbol]) -> list[Any]:
    """The rank, offset, sizes and strides that `access` walks, or nothing if it follows no grid."""
    if not isinstance(access, MemoryDep):
        return []
    index, loops = sympy.expand(access.index), access.var_names
    strides = [index.coeff(loop) for loop in loops]
    offset = sympy.expand(index - sum(a * b for a, b in zip(strides, loops, strict=True)))
    terms = [sympy.sympify(term) for term in (offset, *access.size, *strides)]
    if any(term.free_symbols - known for term in terms) or not all(
        V.graph.sizevars.statically_known_geq(stride, 0) for stride in strides
    ):
        return []
    walked = [(size, stride) for size, stride in zip(access.size, strides, strict=True)]
    # A loop that revisits the same elements counts only for whether it runs at all.
    sizes = [size if stride != 0 else sympy.Min(size, 1) for size, stride in walked]
    return [len(sizes), offset, *sizes, *strides]


def _accesses(node: Any) -> Iterator[tuple[Any, bool, bool]]:
    """Each access of one loop, whether it writes, and whether every element of it matters."""
    operations = set(node._body.op_counts)
    # As in eager mode, moving values or choosing between them is not yet a use of them.
    computes = bool(operations - _MOVES) and not operations & _SELECTS
    for access in node.read_writes.reads:
        if not isinstance(access, WeakDep):  # Which only orders two loops.
            yield access, False, computes
    for access in node.read_writes.writes:
        yield access, True, "masked" not in operations


def describe(nodes: Sequence[Any], args: Any, names: list[str]) -> list[sympy.Expr]:
    """The footprint of the kernel that runs `nodes` on `names`. See Note [Compiled kernels]."""
    known = {
        symbol
        for size in args.sizevars
        for symbol in V.graph.sizevars.remove_precomputed_replacements(size).free_symbols
        if not symbol_is_type(symbol, SymT.PRECOMPUTED_SIZE)
    }
    positions = {name: position for position, name in enumerate(names)}
    touches = []
    for node in nodes:
        for access, writes, exact in _accesses(node):
            name = V.graph.scheduler.mutation_real_name.get(access.name, access.name)
            if shared := getattr(args.inplace_buffers.get(name), "other_names", None):
                name = shared[-1]
            if name in positions:  # Otherwise its values never reach memory.
                grid = _strided(access, known) if exact else []
                touches.append((positions[name], int(writes), *(grid or [-1])))
    return [sympy.sympify(number) for touch in dict.fromkeys(touches) for number in touch]

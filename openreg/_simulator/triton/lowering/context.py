"""The state of a kernel's lowering."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from openreg._simulator.machine.code import Code
from openreg._simulator.machine.values import Value
from openreg._simulator.triton.ttir import Operation

# Takes the context, the operation and its operands, and gives its results.
Rule = Callable[..., Value | Sequence[Value] | None]


class Numerics(NamedTuple):
    """Where a card's results differ from the CPU's. The defaults are for no card."""

    has_tf32: bool = False
    fuses_products: bool = False  # With the sums that they go into.
    emulates_float8: bool = False  # Triton then rounds to it with integer instructions.


class Context(Code):
    def __init__(
        self,
        rules: dict[str, Rule],
        check_hints: Rule,
        functions: dict[str, Operation],
        numerics: Numerics,
    ) -> None:
        super().__init__()
        self._rules, self._check_hints = rules, check_hints
        self.functions, self.numerics = functions, numerics
        self.values: dict[str, Value] = {}
        self.factors: dict[Value, tuple[Value, Value]] = {}  # Of each product of floats.
        # Inside a function of scalars that is being applied to whole blocks, such as a reduction's.
        self.is_lanewise = False

    def bind(self, names: Sequence[str], values: Sequence[Value]) -> None:
        self.values.update(zip(names, values, strict=True))

    def look_up(self, names: Sequence[str]) -> list[Value]:
        return [self.values[name] for name in names]

    def run(self, operations: Sequence[Operation]) -> None:
        for operation in operations:
            self.line = operation.line
            if (rule := self._rules.get(operation.name)) is None:
                raise self.unsupported(f"the operation {operation.name}")
            is_loop = operation.name in ("scf.for", "scf.while")
            results = rule(self, operation, *self.look_up([] if is_loop else operation.operands))
            if isinstance(results, Value):
                self._check_hints(self, operation, results)
                results = [results]
            self.bind(operation.results, results or [])

"""The state of a kernel's lowering."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from openreg._simulator.triton.code import Code, Value
from openreg._simulator.triton.ttir import Operation

# Takes the context, the operation and its operands, and gives its results.
Rule = Callable[..., Value | Sequence[Value] | None]
_Rule = TypeVar("_Rule", bound=Rule)


class Rules(dict[str, Rule]):
    def of(self, *names: str) -> Callable[[_Rule], _Rule]:
        def add(rule: _Rule) -> _Rule:
            self.update(dict.fromkeys(names, rule))
            return rule

        return add


class Context(Code):
    def __init__(
        self,
        rules: dict[str, Rule],
        functions: dict[str, Operation],
        program_id: list[Value],
        grid: list[Value],
        has_tf32: bool,
    ) -> None:
        super().__init__()
        self.rules, self.functions, self.has_tf32 = rules, functions, has_tf32
        self.program_id, self.grid = program_id, grid
        self.values: dict[str, Value] = {}
        # Inside a function of scalars that is being applied to whole blocks, such as a reduction's.
        self.is_lanewise = False

    def bind(self, names: Sequence[str], values: Sequence[Value]) -> None:
        self.values.update(zip(names, values, strict=True))

    def look_up(self, names: Sequence[str]) -> list[Value]:
        return [self.values[name] for name in names]

    def run(self, operations: Sequence[Operation]) -> None:
        for operation in operations:
            self.line = operation.line
            if (rule := self.rules.get(operation.name)) is None:
                is_asm = operation.name == "tt.elementwise_inline_asm"
                raise self.unsupported(
                    "inline PTX" if is_asm else f"the operation {operation.name}"
                )
            # A loop's line also names the values that it defines.
            operands = [] if operation.name in ("scf.for", "scf.while") else operation.operands
            results = rule(self, operation, *self.look_up(operands))
            self.bind(operation.results, [results] if isinstance(results, Value) else results or [])

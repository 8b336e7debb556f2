"""Turns the tables of csrc/simulator/cuda_rules/ into C++. See Note [CUDA's rules].

`python -m codegen.cuda_rules FOLDER` writes `CudaRules.inc`.
"""

import dataclasses
import functools
import json
import sys
from pathlib import Path

from torchgen.model import SchemaKind

from codegen import cards, rule_code, rule_table
from codegen.rule_code import Functions, applicable, full_name
from codegen.rule_table import Expression

FOLDER = Path(__file__).parents[2] / "csrc" / "simulator" / "cuda_rules" / "tables"
# Of `CudaRule` in C++, in its order.
_MEMBERS = (
    *("refuse", "kernel", "layOut"),
    *("refuseOnCard", "usesTf32", "takeTemporaries"),
    *("asserts", "tf32Factors"),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CudaRule(rule_code.RefusingRow):
    """The README beside the tables explains the fields."""

    missing: bool = False
    nondeterministic: bool = False
    asserts: list[str] | None = None
    kernel: Expression | None = None
    layout: dict[str, Expression] | None = None
    needs: str | None = None
    tf32: list[str] | None = None
    temporaries: list[Expression] | None = None
    even_if_empty: bool = False
    sparse: bool = False


@functools.cache
def rows() -> list[CudaRule]:
    """Raises `TableError` for a row that is not well formed."""
    files = sorted(FOLDER.glob("*.yaml"))
    return [row for file in files for row in rule_table.load(file, CudaRule)]


class _Tables:
    """Each method adds one field of a row, to the member of `CudaRule` in C++ that it fills."""

    def __init__(self) -> None:
        self.functions = {
            "refuse": Functions("refuse"),
            "layOut": Functions("layOut", has_results=True),
            "refuseOnCard": Functions("refuseOnCard"),
            "usesTf32": Functions("usesTf32", returns="bool", ending="return false;"),
            "takeTemporaries": Functions("takeTemporaries", has_results=True),
        }
        self.lists: dict[str, dict[str, str]] = {"kernel": {}, "asserts": {}, "tf32Factors": {}}

    def add(self, row: CudaRule) -> None:
        row.add_refusal(self.functions["refuse"])
        if row.missing:
            self._add_statement(row, "refuse", "throwMissing(call);")
        if row.nondeterministic:
            self._add_statement(row, "refuse", "alertIfDeterministic(call);")
        if row.needs:
            self._add_need(row, row.needs)
        if row.temporaries:
            self._add_temporaries(row, row.temporaries)
        if row.kernel:
            self._add_kernel(row, row.kernel)
        for result, layout in (row.layout or {}).items():
            self._add_layout(row, result, layout)
        if row.asserts:
            self._add_asserts(row, row.asserts)
        if row.tf32:
            self._add_tf32(row, row.tf32)

    def _add_statement(
        self, row: CudaRule, member: str, statement: str, has_results: bool = False
    ) -> None:
        for f in applicable(row, statement, needs_kernel=True, has_results=has_results):
            self.functions[member].add(row, f, statement)

    def _add_need(self, row: CudaRule, name: str) -> None:
        if name not in cards.features():
            raise row.error(f"cards.json has no feature called '{name}'")
        statement = f"requireFeature(call, Feature::{cards.features()[name].enumerator});"
        self._add_statement(row, "refuseOnCard", statement)

    def _add_temporaries(self, row: CudaRule, sizes: list[Expression]) -> None:
        statement = f"hold(listOf({', '.join(sizes)}));"
        if not row.even_if_empty:
            statement = f"if (sizeOf(inputs) != Size::Empty) {{ {statement} }}"
        self._add_statement(row, "takeTemporaries", statement, has_results=True)

    def _add_kernel(self, row: CudaRule, kernel: Expression) -> None:
        if row.when:
            raise row.error("`when` does not go with `kernel`")
        for f in applicable(row):
            self.lists["kernel"][full_name(f)] = kernel

    def _add_layout(self, row: CudaRule, result: str, layout: Expression) -> None:
        statement = f"relayOut(call, {result}, {layout});"
        for f in applicable(row, statement, needs_kernel=True, has_results=True):
            if f.func.kind() is SchemaKind.functional:  # The others write the caller's tensors.
                self.functions["layOut"].add(row, f, statement)

    def _add_asserts(self, row: CudaRule, texts: list[str]) -> None:
        if row.when:
            raise row.error("`when` does not go with `asserts`")
        for f in applicable(row, needs_kernel=True):
            self.lists["asserts"][full_name(f)] = f"{{{', '.join(map(json.dumps, texts))}}}"

    def _add_tf32(self, row: CudaRule, factors: list[str]) -> None:
        for f in applicable(row, " ".join(factors), needs_kernel=True):
            names = [argument.name for argument in f.func.schema_order_arguments()]
            if unknown := set(factors) - set(names):
                raise row.error(f"{f.func.name} has no argument {', '.join(sorted(unknown))}")
            self.functions["usesTf32"].add(row, f, "return true;")
            positions = ", ".join(str(names.index(factor)) for factor in factors)
            self.lists["tf32Factors"][full_name(f)] = f"{{{positions}}}"


def source() -> str:
    dense, sparse = ([row for row in rows() if row.sparse == wanted] for wanted in (False, True))
    return f"{_source_of(dense)}\nnamespace sparse {{\n{_source_of(sparse)}\n}}\n"


def _source_of(chosen: list[CudaRule]) -> str:
    tables = _Tables()
    for row in chosen:
        tables.add(row)
    code, columns = "", dict(tables.lists)
    for member, functions in tables.functions.items():
        definitions, columns[member] = functions.write()
        code += definitions
    in_order = {member: columns[member] for member in _MEMBERS}
    return code + rule_code.struct_table("CudaRule", "kCudaRules", in_order)


if __name__ == "__main__":
    try:
        Path(sys.argv[1], "CudaRules.inc").write_text(source(), encoding="utf-8")
    except rule_table.TableError as error:
        sys.exit(str(error))

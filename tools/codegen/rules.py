"""Turns the tables of csrc/aten/rules/, and torch's definitions, into C++. See Note [Rules].

`python -m codegen.rules FOLDER` writes `Rules.inc` for the core, and `Adapters.inc` for the part
`composed`.
"""

import dataclasses
import functools
import sys
from pathlib import Path
from typing import Literal

from torchgen.model import DeviceCheckType, NativeFunction

from codegen import rule_code, rule_table, torch_schemas
from codegen.rule_code import Functions, applicable, full_name
from codegen.rule_table import Dtype, Expression

FOLDER = Path(__file__).parents[2] / "csrc" / "aten" / "rules"

DeviceRule = Literal["Same", "CpuScalar", "MovedScalar", "AnyScalar", "Cpu", "Anywhere"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rule(rule_code.RefusingRow):
    """`rules.yaml` explains the fields."""

    devices: dict[str, DeviceRule] | None = None
    sync: bool | None = None
    takes: list[Dtype] | None = None
    adapter: Expression | None = None
    host_results: bool = False
    updates_statistics: bool = False


@functools.cache
def rows() -> list[Rule]:
    """Raises `TableError` for a row that is not well formed."""
    table = [row for file in sorted(FOLDER.glob("*.yaml")) for row in rule_table.load(file, Rule)]
    for row in table:
        fixed = (row.devices, row.takes, row.adapter, row.host_results, row.updates_statistics)
        if row.when and any(fixed):
            raise row.error("`when` goes only with `sync` or a refusal")
        for op, overloads in row.overloads().items():
            known = {name for f in overloads for name in _inputs(f)}
            if unknown := set(row.devices or ()) - known:
                raise row.error(f"'{op}' has no tensor called {', '.join(sorted(unknown))}")
    return table


def _inputs(f: NativeFunction) -> list[str]:
    return [a.name for a in f.func.arguments.flat_non_out if a.type.is_tensor_like()]


def rows_for(f: NativeFunction) -> list[Rule]:
    names = {f.root_name, f"{f.func.name.name}.{f.func.name.overload_name or 'default'}"}
    return [row for row in rows() if any(op.removesuffix("?") in names for op in row.ops)]


@functools.cache
def _pointwise() -> frozenset[str]:
    """By root name, because some in-place variants lack the tag."""
    functions = torch_schemas.load().native_functions
    return frozenset(f.root_name for f in functions if "pointwise" in f.tags)


def _takes_cpu_scalars(f: NativeFunction) -> bool:
    """Whether the check is left to TensorIterator, whose binary operators allow a CPU scalar."""
    return (
        f.device_check == DeviceCheckType.NoCheck
        and f.root_name in _pointwise()
        and len(_inputs(f)) == 2
    )


def rule_for(f: NativeFunction, argument_name: str) -> DeviceRule:
    argument = next(a for a in f.func.arguments.flat_all if a.name == argument_name)
    if argument.is_write:
        return "Same"
    for row in rows_for(f):
        if row.devices and argument_name in row.devices:
            return row.devices[argument_name]
    return "CpuScalar" if _takes_cpu_scalars(f) else "Same"


def device_rules() -> dict[tuple[str, str], DeviceRule]:
    """Every rule other than `Same`, by operator and argument."""
    return {
        (full_name(f), name): rule
        for f in torch_schemas.load().native_functions
        for name in _inputs(f)
        if (rule := rule_for(f, name)) != "Same"
    }


def may_sync(f: NativeFunction) -> bool:
    return any(row.sync and f in applicable(row) for row in rows_for(f))


def source() -> str:
    refusals = Functions("refuse")
    syncs = Functions("sync", returns="bool", ending="return false;")
    host_results, updates_statistics = {}, {}
    for row in rows():
        row.add_refusal(refusals)
        for f in applicable(row):
            if row.sync is not None:
                syncs.add(row, f, "return true;" if row.sync else "return false;")
            if row.host_results:
                host_results[full_name(f)] = "true"
            if row.updates_statistics:
                updates_statistics[full_name(f)] = "true"
    refusal_code, refusal_names = refusals.write()
    sync_code, sync_names = syncs.write()
    columns = {
        "refuse": refusal_names,
        "sync": sync_names,
        "hostResults": host_results,
        "updatesStatistics": updates_statistics,
    }
    devices = [
        f'"{op}", "{name}", DeviceRule::{rule}' for (op, name), rule in device_rules().items()
    ]
    return (
        refusal_code
        + sync_code
        + rule_code.struct_table("Rule", "kRules", columns)
        + rule_code.table("DeviceRow", "kDeviceRows", devices)
    )


def adapters_source() -> str:
    takes: dict[str, list[Dtype]] = {}
    adapters: dict[str, str] = {}
    for row in rows():
        for op in map(full_name, applicable(row)):
            if row.takes:
                takes.setdefault(op, []).extend(row.takes)
            if row.adapter and adapters.setdefault(op, row.adapter) != row.adapter:
                raise row.error(f"{op} has an `adapter` already")
    sets = {op: f"setOf({rule_code.dtype_list(dtypes)})" for op, dtypes in takes.items()}
    return rule_code.struct_table(
        "Adaptation", "kAdaptations", {"takes": sets, "adapter": adapters}
    )


if __name__ == "__main__":
    try:
        Path(sys.argv[1], "Rules.inc").write_text(source(), encoding="utf-8")
        Path(sys.argv[1], "Adapters.inc").write_text(adapters_source(), encoding="utf-8")
    except rule_table.TableError as error:
        sys.exit(str(error))

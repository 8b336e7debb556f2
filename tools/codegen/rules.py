"""Turns csrc/aten/rules/rules.yaml, and torch's definitions, into C++. See Note [Rules].

`python -m codegen.rules OUT` writes the tables that csrc/aten/rules/Rules.cpp includes.
"""

import functools
import json
import re
import sys
from pathlib import Path
from typing import Any

import yaml
from torchgen.model import DeviceCheckType, NativeFunction

from codegen import torch_schemas

TABLE = Path(__file__).parents[2] / "csrc" / "aten" / "rules" / "rules.yaml"

_RULE_FIELDS = ("sync", "takes", "adapter", "host_results", "updates_statistics")
_FACTS = ("asserts", "capability", "missing", "nondeterministic", "tf32")
_FIELDS = {"ops", "why", "devices", "refuses", "unless", "level", *_RULE_FIELDS, *_FACTS}


@functools.cache
def rows() -> list[dict[str, Any]]:
    """Raises `ValueError` for a row that is not well formed."""
    table: list[dict[str, Any]] = yaml.safe_load(TABLE.read_bytes())
    for row in table:
        unknown = {*row} - _FIELDS
        unknown |= {*row.get("takes", ()), *row.get("refuses", ())} - {*torch_schemas.SCALAR_TYPES}
        if unknown:
            raise ValueError(f"{row} has an unknown field or dtype: {', '.join(sorted(unknown))}")
        if not isinstance(row.get("ops"), list) or "why" not in row:
            raise ValueError(f"{row} needs a list of `ops` and a `why`")
        if not all(re.fullmatch(r"\w*[^\W_]", op) for op in row["ops"]):
            raise ValueError(f"{row} must name its `ops` with no namespace, overload or final `_`")
        if "level" in row and {*row} & {"devices", *_RULE_FIELDS}:
            raise ValueError(f"{row} has a `level`, which only a refusal can")
    return table


def _inputs(f: NativeFunction) -> list[str]:
    return [a.name for a in f.func.arguments.flat_non_out if a.type.is_tensor_like()]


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


def rule_for(f: NativeFunction, argument_name: str) -> str:
    """The `DeviceRule` enumerator for a tensor argument."""
    argument = next(a for a in f.func.arguments.flat_all if a.name == argument_name)
    if argument.is_write:
        return "Same"
    derived = "CpuScalar" if _takes_cpu_scalars(f) else "Same"
    listed = (row.get("devices", {}) for row in rows() if f.root_name in row["ops"])
    return next((each[argument_name] for each in listed if argument_name in each), derived)


def device_rules() -> dict[tuple[str, str], str]:
    """Every rule other than `Same`, by operator and argument."""
    return {
        (f"aten::{f.func.name}", name): rule
        for f in torch_schemas.load().native_functions
        for name in _inputs(f)
        if (rule := rule_for(f, name)) != "Same"
    }


def _dtypes(names: list[str]) -> str:
    return f"setOf({', '.join(f'c10::ScalarType::{torch_schemas.SCALAR_TYPES[n]}' for n in names)})"


def source() -> str:
    tables: dict[str, list[str]] = {"DeviceRow": [], "Fact": [], "Refusal": [], "Rule": []}
    for (op, name), rule in device_rules().items():
        tables["DeviceRow"].append(f'"{op}", "{name}", DeviceRule::{rule}')
    merged: dict[str, dict[str, Any]] = {}
    for row in rows():
        for op in row["ops"]:
            name = json.dumps(f"aten::{op}")
            if "refuses" in row:
                level = row.get("level", "device").title()
                dtypes, unless = _dtypes(row["refuses"]), json.dumps(row.get("unless", ""))
                tables["Refusal"].append(f"{name}, Level::{level}, {dtypes}, {unless}")
            for field in sorted({*row} & {*_FACTS}):
                text = " ".join(row[field]) if isinstance(row[field], list) else str(row[field])
                tables["Fact"].append(f'{name}, "{field}", {json.dumps(text)}')
            for field in {*row} & {*_RULE_FIELDS}:
                if merged.setdefault(name, {}).setdefault(field, row[field]) != row[field]:
                    raise ValueError(f"Two rows give {name} its `{field}`")
    tables["Fact"].sort()
    for name, row in merged.items():
        flags = (json.dumps(row.get(field, False)) for field in _RULE_FIELDS[3:])
        tables["Rule"].append(
            f"{name}, SyncRule::{row.get('sync', 'Never')}, {_dtypes(row.get('takes', []))}, "
            f"{json.dumps(row.get('adapter', ''))}, {', '.join(flags)}"
        )
    return "".join(
        f"constexpr std::array<{kind}, {len(table)}> k{kind}s{{{{\n"
        + "".join(f"{{{entry}}},\n" for entry in table)
        + "}};\n"
        for kind, table in tables.items()
    )


if __name__ == "__main__":
    try:
        Path(sys.argv[1]).write_text(source(), encoding="utf-8")
    except (ValueError, yaml.YAMLError) as error:
        sys.exit(f"{TABLE}: error: {error}")

"""The fallback report: which kernels to write next, printed when a process ends."""

import atexit
import contextlib
import os
import re
import sys
from pathlib import Path

from openreg import _C
from openreg._C import fallback_report
from openreg._integrations.fallback_report import operators as _operators

# Holds the id of the program's first process, which reports even if nothing fell back.
FALLBACK_REPORT_SETTING = "_OPENREG_FALLBACK_REPORT"
TOP = 10


def register() -> None:
    if FALLBACK_REPORT_SETTING in os.environ:
        fallback_report.start()
        atexit.register(_print_report)


def _print_report() -> None:
    costs = _C.fallback_costs()
    if costs or os.environ.get(FALLBACK_REPORT_SETTING) == str(os.getpid()):
        with contextlib.suppress(OSError, ValueError):  # The program may have closed it.
            sys.stdout.flush()
        print(format_report(costs), file=sys.stderr)


def format_report(costs: dict[str, list[int]]) -> str:
    """`costs` has each operator's calls, nanoseconds and bytes."""
    if not costs:
        return "openreg: no operator fell back."
    ranks = [_ranks({op: cost[column] for op, cost in costs.items()}) for column in range(3)]
    totals = [max(1, sum(cost[column] for cost in costs.values())) for column in range(3)]
    # An operator that dominates any one measure comes early.
    order = sorted(
        costs, key=lambda op: -sum(n / total for n, total in zip(costs[op], totals, strict=True))
    )
    lines = [
        f"openreg: {len(costs)} operator(s) fell back in process {os.getpid()}. Ranks are in ().",
        f"{'calls':>10}      {'ms':>10}      {'MiB copied':>10}       operator",
    ]
    for op in order:
        calls, nanoseconds, size = costs[op]
        figures = (f"{calls:d}", f"{nanoseconds / 1e6:.2f}", f"{size / 2**20:.3f}")
        cells = (f"{n:>10} {f'({rank[op]})':<5}" for n, rank in zip(figures, ranks, strict=True))
        lines.append(f"{''.join(cells)} {op}")
    return "\n".join([*lines, "", *_yaml_lines(order[:TOP])])


def _ranks(values: dict[str, int]) -> dict[str, int]:
    return {op: 1 + sum(other > n for other in values.values()) for op, n in values.items()}


def _yaml_lines(operators: list[str]) -> list[str]:
    definitions = _definitions()
    notes = ["# For csrc/aten/native_ops.yaml:"]
    sections: dict[str, list[str]] = {"structured": [], "unstructured": []}
    for op in operators:
        name = op.removeprefix("aten::")
        definition = definitions.get(name)
        if definition is None:
            notes.append(f"# {op} is not ATen's. Register its kernel with TORCH_LIBRARY_IMPL.")
        elif _operators.classify(op) == "native":
            notes.append(f"# {name} has a kernel, but not for this dtype or layout.")
        elif "CompositeImplicitAutograd" in definition:
            notes.append(f"# {name} gets its gradient from the operators that it is built from.")
        elif delegate := re.search(r"^  structured_delegate: (\S+)", definition, re.MULTILINE):
            sections["structured"].append(delegate[1])
        else:
            is_structured = "\n  structured: True" in definition
            sections["structured" if is_structured else "unstructured"].append(name)
    for section, names in sections.items():
        if names:
            notes += [f"{section}:", *(f"  - {name}" for name in dict.fromkeys(names))]
    return notes


def _definitions() -> dict[str, str]:
    """Each ATen operator's entry, as text. torchgen takes seconds to parse them, and PyYAML."""
    import torchgen

    path = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    text = re.sub(r"#.*", "", path.read_text(encoding="utf-8"))
    return {entry.partition("(")[0]: entry for entry in text.split("\n- func: ")[1:]}

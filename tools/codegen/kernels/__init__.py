"""Generates the declarations and the registrations of the native operators."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from codegen.kernels import declarations, native_ops, wrappers


def generate(
    op_list: Path, header: Path, sources: list[Path], kernels: Sequence[Path] = ()
) -> None:
    """Deals the wrappers out among `sources`, so that they compile in parallel.

    What `kernels` define is declared even if it is not listed, so that taking its line out of the
    list is enough to turn a kernel off.
    """
    ops = native_ops.read(op_list)
    listed = [op.group for op in ops]
    unlisted = [op for op in native_ops.defined_in(kernels) if op.group not in listed]
    banner = f"// Generated from {op_list.name} by tools/codegen/kernels/. Do not edit.\n"
    _write_if_changed(header, banner + declarations.header([*ops, *unlisted]))
    for index, source in enumerate(sources):
        _write_if_changed(source, banner + wrappers.source(ops[index :: len(sources)]))


def _write_if_changed(path: Path, text: str) -> None:
    """An untouched file is not compiled again."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m codegen.kernels", description=__doc__)
    parser.add_argument("op_list", type=Path, help="the YAML list of native operators")
    parser.add_argument("header", type=Path, help="where to write the declarations")
    parser.add_argument("sources", type=Path, nargs="+", help="where to write the wrappers")
    parser.add_argument("--kernels", type=Path, nargs="*", default=[], help="the C++ that has them")
    args = parser.parse_args()
    try:
        generate(args.op_list, args.header, args.sources, args.kernels)
    except native_ops.ListError as error:
        sys.exit(str(error))

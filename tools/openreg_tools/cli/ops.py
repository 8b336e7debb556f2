"""`openreg ops`: every operator, and how it runs."""

import argparse
import collections
import json
import sys
from typing import Any

from openreg.tooling import operators

_KINDS_HELP = """\
native       openreg has a kernel for it
composite    torch builds it from other operators
fallback     its CPU kernel runs on the device's memory
unsupported  it has no kernel for the CPU either
"""


def _print_operators(arguments: argparse.Namespace) -> None:
    kinds = operators.classify_all()
    if arguments.json:
        print(json.dumps(kinds, indent=2))
        return
    for name, kind in kinds.items():
        print(f"{kind:<12} {name}")
    counts = collections.Counter(kinds.values())
    print(", ".join(f"{counts[kind]} {kind}" for kind in operators.KINDS), file=sys.stderr)


def add_command(commands: Any) -> None:
    ops = commands.add_parser(
        "ops",
        description="Lists every operator and how it runs.",
        epilog=_KINDS_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    ops.add_argument("--json", action="store_true", help="print an object from name to kind")
    ops.set_defaults(run=_print_operators)

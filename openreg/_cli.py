"""The `openreg` command."""

import argparse
import collections
import json
import signal
import sys

import openreg
from openreg import _operators, _run

_KINDS_HELP = """\
native       openreg has a kernel for it
composite    torch builds it from other operators
fallback     its CPU kernel runs on the device's memory
unsupported  it has no kernel for the CPU either
"""


def _print_operators(arguments: argparse.Namespace) -> None:
    operators = _operators.classify_all()
    if arguments.json:
        print(json.dumps(operators, indent=2))
        return
    for name, kind in operators.items():
        print(f"{kind:<12} {name}")
    counts = collections.Counter(operators.values())
    print(", ".join(f"{counts[kind]} {kind}" for kind in _operators.KINDS), file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="openreg", description="A PyTorch accelerator that needs no hardware."
    )
    parser.add_argument("--version", action="version", version=f"openreg {openreg.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    ops = commands.add_parser(
        "ops",
        help="list every operator and how it runs",
        epilog=_KINDS_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    ops.add_argument("--json", action="store_true", help="print an object from name to kind")
    ops.set_defaults(run=_print_operators)

    _run.add_command(commands)

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # End quietly when piped into `head`.
    arguments = parser.parse_args()
    arguments.run(arguments)

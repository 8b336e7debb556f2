"""The command line."""

import argparse
import sys
from pathlib import Path

from .compare import compare
from .probes import KINDS, Unavailable, probes_of
from .recording import RecorderError, load
from .supervisor import record


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="recorder", description='Records what "cuda" does with small programs.'
    )
    commands = parser.add_subparsers(dest="command", required=True)
    recording = commands.add_parser("record", help="run the probes and write a recording")
    recording.add_argument("output", type=Path)
    comparing = commands.add_parser("compare", help="print how two recordings differ")
    comparing.add_argument("first", type=Path)
    comparing.add_argument("second", type=Path)
    comparing.add_argument("--any-card", action="store_true", help="allow two different cards")
    listing = commands.add_parser("list", help="print the probes' names, without running them")
    for command in (recording, comparing, listing):
        command.add_argument(
            "--only",
            action="append",
            default=[],
            choices=KINDS,
            metavar="KIND",
            help=f"only this kind, which may be repeated: {', '.join(KINDS)}",
        )
    return parser


def _list(kinds: list[str]) -> None:
    for kind in kinds:
        try:
            for probe in probes_of(kind):
                print(f"{kind}: {probe.name}")
        except Unavailable as reason:
            print(f"{kind}: skipped: {reason}", file=sys.stderr)


def main() -> int:
    """Returns 0 for success, 1 if recordings differ, and 2 if the command could not be done."""
    if sys.argv[1:2] == ["_worker"]:
        from .worker import work

        work(sys.argv[2], int(sys.argv[3]), Path(sys.argv[4]))
    options = _parser().parse_args()
    only = list(dict.fromkeys(options.only))
    try:
        if options.command == "compare":
            first, second = load(options.first), load(options.second)
            return 1 if compare(first, second, only, options.any_card) else 0
        if options.command == "record":
            record(only or list(KINDS), options.output)
        else:
            _list(only or list(KINDS))
    except RecorderError as error:
        print(f"recorder: {error}", file=sys.stderr)
        return 2
    return 0

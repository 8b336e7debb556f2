"""The command line."""

import argparse
import json
import sys
from pathlib import Path

from . import expected
from .compare import compare
from .probes import KINDS, Selection, Unavailable, probes_of
from .recording import RecorderError, load
from .supervisor import record
from .sweeps import SWEEPS


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="recorder", description='Records what "cuda" does with small programs.'
    )
    commands = parser.add_subparsers(dest="command", required=True)
    recording = commands.add_parser("record", help="run the probes and write a recording")
    recording.add_argument("output", type=Path)
    recording.add_argument("--match", default="", metavar="REGEX", help="only probes of this name")
    recording.add_argument("--share", type=float, default=1, help="only this share, such as 0.05")
    recording.add_argument("--seed", type=int, default=0, help="chooses that share")
    comparing = commands.add_parser("compare", help="print how two recordings differ")
    comparing.add_argument("first", type=Path)
    comparing.add_argument("second", type=Path)
    comparing.add_argument("--any-card", action="store_true", help="allow two different cards")
    comparing.add_argument(
        "--expected",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="known differences, each with its reason; may be repeated",
    )
    comparing.add_argument(
        "--strict", action="store_true", help="also fail for a known difference that is not found"
    )
    listing = commands.add_parser("list", help="print the probes' names, without running them")
    for command in (recording, comparing, listing):
        command.add_argument(
            "--only",
            action="append",
            default=[],
            choices=KINDS + SWEEPS,
            metavar="KIND",
            help=f"only this kind, which may be repeated: {', '.join(KINDS + SWEEPS)}",
        )
    for command in (recording, listing):
        command.add_argument("--sweeps", action="store_true", help="add the kinds that are sweeps")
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

        work(sys.argv[2], int(sys.argv[3]), Selection(**json.loads(sys.argv[4])), Path(sys.argv[5]))
    options = _parser().parse_args()
    only = list(dict.fromkeys(options.only))
    try:
        if options.command == "compare":
            first, second = load(options.first), load(options.second)
            known = [entry for path in options.expected for entry in expected.read(path)]
            agrees = compare(first, second, only, options.any_card, known)
            if options.strict:
                agrees &= expected.report_unused(known)
            return 0 if agrees else 1
        kinds = only or [*KINDS, *(SWEEPS if options.sweeps else ())]
        if options.command == "record":
            record(kinds, Selection(options.match, options.share, options.seed), options.output)
        else:
            _list(kinds)
    except RecorderError as error:
        print(f"recorder: {error}", file=sys.stderr)
        return 2
    return 0

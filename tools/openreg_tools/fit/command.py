"""The command's options, the runs that it starts, and its search."""

import argparse
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from openreg import _C
from openreg._simulator import cards, cuda_mode, fit
from openreg_tools.cli import program, script
from openreg_tools.fit import report
from openreg_tools.fit.report import Report


class Search(NamedTuple):
    name: str
    low: int
    high: int


def _search(text: str) -> Search:
    match = re.fullmatch(r"\s*(\w+)\s*=\s*(\d+)\s*\.\.\s*(\d+)\s*", text)
    if not match or int(match[2]) > int(match[3]):
        raise argparse.ArgumentTypeError(
            f"expected NAME=LOW..HIGH, such as B=1..512, but got {text!r}"
        )
    return Search(match[1], int(match[2]), int(match[3]))


def _positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, but got {text!r}")
    return int(text)


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "fit",
        usage=script.USAGE.replace("[options]", "--gpu CARD [options]"),
        description="Runs a program without its large kernels, and says if it fits on a card. "
        "The status is 0 if it does, 1 if not, and 2 if it failed or used no device.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--gpu", metavar="CARD", help="such as h100; `openreg gpus` lists them")
    add("--steps", metavar="N", type=_positive, help="stop after this many optimizer steps")
    add("--world-size", metavar="N", type=_positive, help="run rank 0 of a job with this many")
    add("--search", metavar="NAME=LOW..HIGH", type=_search, help="the largest {NAME} that fits")
    add("--json", metavar="FILE", type=script.output_path, help="also write the report as JSON")
    program.add_arguments(parser)
    parser.set_defaults(devices="1", run=functools.partial(_fit, parser))


def _dry_run(arguments: argparse.Namespace, command: list[str]) -> Report:
    capacity = _C.device_properties(0)[3]
    env = os.environ | {
        cuda_mode.INHERITED: "1",
        "OPENREG_MEMORY": str(min(fit.UNLIMITED, 8 * fit.UNLIMITED // _C.device_count())),
        "OPENREG_EXECUTOR": "inline",
        "OPENREG_SANITIZE": "0",
    }
    if size := arguments.world_size:
        env |= {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": str(size)}
        env |= {"LOCAL_WORLD_SIZE": str(_C.device_count())}
        env = {"MASTER_ADDR": "localhost", "MASTER_PORT": "29500"} | env  # Nothing connects.
    with tempfile.TemporaryDirectory() as folder:
        room = max(0, capacity - report.CONTEXT)
        env[fit.REQUESTED] = fit.Request(folder, capacity, room, arguments.steps).encode()
        status = subprocess.run([sys.executable, *command], env=env, check=False).returncode
        findings = [json.loads(path.read_bytes()) for path in sorted(Path(folder).glob("*.json"))]
    return report.build(capacity, status, findings)


def _find_largest(search: Search, run: Callable[[int], Report]) -> Report:
    """Bisects, since memory grows with the value. Gives the report of the value that it found."""
    low, high, trials = search.low, search.high, {}
    while low <= high:
        value = (low + high) // 2
        trials[value] = latest = run(value)
        print(f"openreg fit: {search.name}={value} {latest['verdict']}", file=sys.stderr)
        if latest["verdict"] == report.FAILED:
            return latest
        low, high = (value + 1, high) if latest["verdict"] == report.FITS else (low, value - 1)
    largest = high if high >= search.low else None
    return trials[max(high, search.low)] | {"search": {"name": search.name, "largest": largest}}


def _fit(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    command = script.python_arguments(parser, arguments)
    program.apply_settings(parser, arguments, {cards.SETTING: arguments.gpu})
    if cards.chosen() is None:
        parser.error("name a card with --gpu. `openreg gpus` lists them")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"cannot write the report: there is no folder {arguments.json.parent}")
    search = arguments.search
    if search and not any(f"{{{search.name}}}" in word for word in command):
        parser.error(f"--search needs {{{search.name}}} among the script's arguments")
    if search and arguments.memory_report:
        parser.error("--memory-report draws one run, so it does not go with --search")
    program.request_memory_report(parser, arguments.memory_report, -os.getpid())

    def run_with(value: int) -> Report:
        words = [word.replace(f"{{{search.name}}}", str(value)) for word in command]
        return _dry_run(arguments, words)

    try:
        result = _find_largest(search, run_with) if search else _dry_run(arguments, command)
    except KeyboardInterrupt:
        sys.exit(130)
    print(report.render(result))
    if arguments.json:
        try:
            arguments.json.write_text(json.dumps(result, indent=2) + "\n")
        except OSError as error:
            parser.error(f"cannot write the report: {error}")
    sys.exit((report.FITS, report.DOES_NOT_FIT, report.FAILED).index(result["verdict"]))

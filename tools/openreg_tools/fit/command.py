"""The command's options, the runs that it starts, and its search."""

import argparse
import dataclasses
import functools
import json
import re
import signal
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import openreg
from openreg.tooling import programs
from openreg_tools.cli import command_line, program, script
from openreg_tools.fit import report, runs, supervisor, text
from openreg_tools.fit.findings import Run
from openreg_tools.fit.report import Report

_STATUS = {report.FITS: 0, report.DOES_NOT_FIT: 1, report.FAILED: 2}
_RUNS_AGAIN = (
    "openreg fit: the script ran out of memory. It runs again, to learn how much it needs."
)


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
        usage=command_line.USAGE.replace("[options]", "--gpu CARD [options]"),
        description="Runs a program without its large kernels, and says if it fits on a card. "
        "The status is 0 if it does, 1 if not, and 2 if there is no verdict.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--gpu", metavar="CARD", help="such as h100; `openreg gpus` lists them")
    add("--steps", metavar="N", type=_positive, help="stop after this many optimizer steps")
    add("--world-size", metavar="N", type=_positive, help="run rank 0 of a job with this many")
    add("--search", metavar="NAME=LOW..HIGH", type=_search, help="the largest {NAME} that fits")
    add("--json", metavar="FILE", type=script.output_path, help="also write the report as JSON")
    add("--no-sandbox", action="store_true", help="let the script change real files")
    program.add_arguments(parser)
    parser.set_defaults(devices="1", run=functools.partial(_fit, parser))


def _report(run: Run) -> Report:
    capacity = torch.get_device_module("openreg").get_device_properties(0).total_memory
    return report.build(openreg.device_profile().card_or_default.key, capacity, run)


def _judge(command: list[str], options: runs.Options) -> Report:
    """See Note [Running out in a dry run]."""
    run = runs.run(command, options, raises=None)
    raised = max((each.raised for each in run.processes), default=0)
    has_recovered = all(each.has_recovered for each in run.processes)
    if raised > 0 and (report.has_failed(run) or not has_recovered):
        print(_RUNS_AGAIN, file=sys.stderr)
        run = runs.run(command, options, raises=raised - 1)
    elif report.has_failed(run) and any(each.has_offloaded for each in run.processes):
        print(_RUNS_AGAIN, file=sys.stderr)
        run = runs.run(command, dataclasses.replace(options, may_offload=False), raises=0)
    return _report(run)


def _find_largest(search: Search, run: Callable[[int], Report]) -> Report:
    """Bisects, since memory grows with the value. Gives the report of the value that it found."""
    low, high, trials = search.low, search.high, {}
    while low <= high:
        value = (low + high) // 2
        trials[value] = latest = run(value)
        outcome = "is doubtful" if latest.get("doubtful") else latest["verdict"]
        print(f"openreg fit: {search.name}={value} {outcome}", file=sys.stderr)
        if latest["verdict"] == report.FITS and not latest["doubtful"]:
            low = value + 1
        elif latest["verdict"] != report.FAILED or latest.get("ran_out"):
            high = value - 1
        else:
            return latest
    largest = high if high >= search.low else None
    return trials[max(high, search.low)] | {"search": {"name": search.name, "largest": largest}}


def _fit(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    program.apply_settings(parser, arguments, {programs.CARD_SETTING: arguments.gpu})
    if openreg.device_profile().card is None:
        parser.error("name a card with --gpu. `openreg gpus` lists them")
    program.provide_nvidia_smi()
    command = command_line.resolve(parser, arguments)
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"cannot write the report: there is no folder {arguments.json.parent}")
    search = arguments.search
    if search and not any(f"{{{search.name}}}" in word for word in command):
        parser.error(f"--search needs {{{search.name}}} among the script's arguments")
    if search and arguments.memory_report:
        parser.error("--memory-report draws one run, so it does not go with --search")
    if arguments.memory_report:
        program.check_memory_report(parser, arguments.memory_report)
    options = runs.Options(
        arguments.steps, arguments.world_size, arguments.memory_report, not arguments.no_sandbox
    )

    def run_with(value: int) -> Report:
        """A value with which the script runs out is too large, even if it could cope."""
        words = [word.replace(f"{{{search.name}}}", str(value)) for word in command]
        return _report(runs.run(words, dataclasses.replace(options, may_offload=False), raises=0))

    try:
        result = _find_largest(search, run_with) if search else _judge(command, options)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except supervisor.Interrupted as interrupt:
        sys.exit(128 + interrupt.number)
    except runs.NoSandbox as error:
        parser.error(
            f"nothing here can keep the script from changing your files ({error}). "
            "With --no-sandbox it runs all the same, and may replace them with invented values"
        )
    if not result.get("complete", True):
        print()  # The script was stopped, perhaps in the middle of a progress bar's line.
    print(text.render(result))
    if arguments.json:
        try:
            arguments.json.write_text(json.dumps(result, indent=2) + "\n")
        except OSError as error:
            parser.error(f"cannot write the report: {error}")
    sys.exit(_STATUS[result["verdict"]])

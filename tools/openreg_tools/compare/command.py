"""The command's options. The script then takes over the process."""

import argparse
import functools
import json
import math
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from openreg_tools import autoload, startup
from openreg_tools.check import target
from openreg_tools.cli import script
from openreg_tools.compare import at_start

# The working directory goes last, as it may hold the unbuilt sources of an installed backend.
_START = """
import sys
sys.path.sort(key=lambda entry: entry == "")
from openreg_tools.compare.session import main
main()
"""


def _tolerance(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number such as 1e-3, but got {text!r}")
    return float(text)


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "compare",
        usage=script.USAGE.replace("[options]", "--device NAME [options]"),
        description="Runs a Python program, and repeats each operator on the CPU. The status is 1 "
        "if one differs, and otherwise 2 if the program failed or some work was not compared.",
        allow_abbrev=False,
    )
    target.add_arguments(parser)
    add = parser.add_argument
    add(
        "--out",
        type=script.output_path,
        default="openreg-compare",
        metavar="DIR",
        help="for the scripts that show each finding (default: openreg-compare)",
    )
    add("--rtol", type=_tolerance, metavar="X", help="the tolerance, in place of each dtype's")
    add("--json", type=script.output_path, metavar="FILE", help="also write the findings as JSON")
    script.add_arguments(parser)
    parser.set_defaults(run=functools.partial(_compare, parser))


def _compare(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    kind, *program = script.python_arguments(parser, arguments)
    if kind != "-m" and not Path(program[0]).exists():
        parser.error(f"there is no script {program[0]}")
    if arguments.out.exists() and not arguments.out.is_dir():
        parser.error(f"--out needs a folder, but {arguments.out} is a file")
    if arguments.json and (arguments.json.is_dir() or not arguments.json.parent.is_dir()):
        parser.error(f"cannot write {arguments.json}")
    options = {key: getattr(arguments, key) for key in ("device", "imports", "out", "rtol", "json")}
    # A compiled graph calls no operators.
    environment = (
        os.environ | target.Target(arguments.device).environment | {"TORCHDYNAMO_DISABLE": "1"}
    )
    environment.pop(autoload.REQUIRED, None)
    environment |= startup.environment(at_start.__file__)
    descriptor, notes = tempfile.mkstemp(prefix="openreg-compare-")
    os.close(descriptor)
    environment[at_start.VARIABLE] = json.dumps([arguments.device, os.getpid(), notes])
    encoded = json.dumps(options, default=str)
    os.execve(sys.executable, [sys.executable, "-c", _START, encoded, kind, *program], environment)

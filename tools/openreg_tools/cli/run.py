"""`openreg run`: a Python program under openreg's settings.

The settings are environment variables, so the program's children inherit them, and each process
applies them when it imports torch.
"""

import argparse
import functools
import os
import sys
from pathlib import Path
from typing import Any

from openreg._integrations import fallback_report
from openreg._simulator import cards, cuda_mode, memory_report
from openreg_tools.autoload import LIBRARY_SETTINGS, REQUIRED


def _report_path(name: str) -> Path:
    if name.endswith(".py"):  # The file was left out, and the script would be overwritten.
        raise argparse.ArgumentTypeError(f"expected the page to write, but got the script {name!r}")
    return Path(name).absolute()


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        usage="%(prog)s [options] (script.py | -m module) [argument ...]",
        description="Runs a Python program. The options apply to its child processes too.",
        allow_abbrev=False,
    )
    parser.add_argument("--as-cuda", action="store_true", help='make "cuda" mean openreg')
    parser.add_argument("--gpu", metavar="CARD", help="be this card, such as a100, in CUDA mode")
    parser.add_argument("--sanitize", action="store_true", help="raise on races and bad reads")
    parser.add_argument("--devices", metavar="N", help="the number of devices")
    parser.add_argument("--memory", metavar="SIZE", help="each device's capacity, such as 16GB")
    parser.add_argument(
        "--memory-report",
        metavar="FILE",
        type=_report_path,
        help="at exit, write an HTML plot of device memory and print the peak",
    )
    parser.add_argument(
        "--fallback-report",
        action="store_true",
        help="at exit, rank the operators that have no native kernel",
    )
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a script and its arguments")
    parser.set_defaults(run=functools.partial(_run, parser))


def _python_arguments(arguments: argparse.Namespace) -> list[str]:
    # argparse ends `-m`'s share at a `--`, and gives that and the rest to `script`.
    if arguments.module:
        return ["-m", *arguments.module, *arguments.script]
    script = arguments.script[1:] if arguments.script[:1] == ["--"] else arguments.script
    return ["--", *script] if script and arguments.module is None else []


def _run(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    import torch  # After openreg, so that a failure to load is reported once, and not by autoload.

    program = _python_arguments(arguments)
    if not program:
        parser.error("give a script, or -m and a module")
    settings = {
        "TORCH_DEVICE_BACKEND_AUTOLOAD": "1",
        REQUIRED: "1",
        cuda_mode.INHERITED: "1" if arguments.as_cuda or arguments.gpu is not None else None,
        cards.SETTING: arguments.gpu,
        "OPENREG_SANITIZE": "1" if arguments.sanitize else None,
        fallback_report.WANTED: str(os.getpid()) if arguments.fallback_report else None,
        "OPENREG_DEVICE_COUNT": arguments.devices,
        "OPENREG_MEMORY": arguments.memory,
    }
    for name, value in LIBRARY_SETTINGS.items():
        os.environ.setdefault(name, value)
    os.environ.update({name: value for name, value in settings.items() if value is not None})
    try:
        # Report a bad setting now, not at the program's first use of a device.
        torch.get_device_module("openreg").init()
    except RuntimeError as error:
        parser.error(str(error))
    if report := arguments.memory_report:
        try:
            memory_report.write_plot(report)  # An empty one, so that a bad path is found now.
        except OSError as error:
            parser.error(f"cannot write the memory report: {error}")
        os.environ[memory_report.REQUESTED] = f"{os.getpid()}:{report}"
    # The program takes over this process, so its status and its signals need no passing on.
    os.execv(sys.executable, [sys.executable, *program])

"""`openreg run`: a Python program under openreg's settings.

The settings are environment variables, so the program's children inherit them, and each process
applies them when it imports torch.
"""

import argparse
import functools
import os
from typing import Any

from openreg.tooling import programs
from openreg_tools.cli import command_line, program


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        usage=command_line.USAGE,
        description="Runs a script, a notebook or a command. Its children inherit the options.",
        allow_abbrev=False,
    )
    parser.add_argument("--as-cuda", action="store_true", help='make "cuda" mean openreg')
    parser.add_argument("--gpu", metavar="CARD", help="be this card, such as a100, in CUDA mode")
    parser.add_argument("--sanitize", action="store_true", help="raise on races and bad reads")
    parser.add_argument(
        "--sanitize-collect",
        action="store_true",
        help="sanitize, go on after a finding, and fail at the end with all of them",
    )
    parser.add_argument(
        "--sanitize-ignore",
        action="append",
        metavar="KIND[:WHERE]",
        help="sanitize, but ignore this kind of finding in a kernel, file or package",
    )
    parser.add_argument(
        "--fallback-report",
        action="store_true",
        help="at exit, rank the operators that have no native kernel",
    )
    program.add_arguments(parser)
    parser.set_defaults(run=functools.partial(_run, parser))


def _sanitizer_settings(arguments: argparse.Namespace) -> dict[str, str]:
    settings = {}
    if arguments.sanitize_collect:
        settings["OPENREG_SANITIZE"] = "collect"
    elif arguments.sanitize or arguments.sanitize_ignore:
        settings["OPENREG_SANITIZE"] = "1"
    if arguments.sanitize_ignore:
        rules = [os.environ.get("OPENREG_SANITIZE_IGNORE", ""), *arguments.sanitize_ignore]
        settings["OPENREG_SANITIZE_IGNORE"] = ",".join(rules)
    return settings


def _run(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    settings = {
        programs.CUDA_MODE_SETTING: "1" if arguments.as_cuda or arguments.gpu is not None else None,
        programs.CARD_SETTING: arguments.gpu,
        **_sanitizer_settings(arguments),
        programs.FALLBACK_REPORT_SETTING: str(os.getpid()) if arguments.fallback_report else None,
    }
    if settings[programs.CUDA_MODE_SETTING]:  # pip never imports torch, which would set these.
        settings |= programs.WITHOUT_WHEEL_CACHES
    program.apply_settings(parser, arguments, settings)
    if settings[programs.CUDA_MODE_SETTING]:
        program.provide_nvidia_smi()
    command = command_line.resolve(parser, arguments)
    if arguments.memory_report:
        program.check_memory_report(parser, arguments.memory_report)
        os.environ[programs.MEMORY_REPORT_SETTING] = f"{os.getpid()}:{arguments.memory_report}"
    # The program takes over this process, so its status and its signals need no passing on.
    try:
        os.execv(command[0], command)
    except OSError as error:
        parser.error(f"cannot run {command[0]}: {error.strerror}")

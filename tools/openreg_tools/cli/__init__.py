"""The `openreg` command.

Only the chosen subcommand's module is imported. All but `run`, `fit`, `gpus` and `ops` therefore
work without loading the backend, and even if it cannot be loaded.
"""

import argparse
import importlib
import signal
import sys

from openreg_tools import loader
from openreg_tools.cli import info

# By name, the summary and the module. Its `add_command(commands)` adds a parser that sets `run`.
_COMMANDS = {
    "run": ("run a Python program on openreg", "openreg_tools.cli.run"),
    "fit": ("say whether a program fits on a GPU, without computing", "openreg_tools.fit.command"),
    "gpus": ("list the cards that it can pose as", "openreg_tools.cli.gpus"),
    "ops": ("list every operator and how it runs", "openreg_tools.cli.ops"),
    "check": ("test any PyTorch accelerator for conformance", "openreg_tools.check.command"),
    "compare": ("find the operators that differ from the CPU's", "openreg_tools.compare.command"),
    "new": ("write a backend under your own name", "openreg_tools.new.command"),
    "info": ("print versions, devices, settings and what autoload did", info.__name__),
}


def main() -> None:
    loader.look_past_bare_folders()
    parser = argparse.ArgumentParser(
        prog="openreg", description="A PyTorch accelerator that needs no hardware."
    )
    parser.add_argument("--version", action="version", version=f"openreg {info.version('openreg')}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for name, (summary, module) in _COMMANDS.items():
        if sys.argv[1:2] != [name]:
            commands.add_parser(name, help=summary)
            continue
        try:
            importlib.import_module(module).add_command(commands)
        except ImportError as error:
            sys.exit(f"openreg cannot be loaded. {error}\n`openreg info` has more.")

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # End quietly when piped into `head`.
    arguments = parser.parse_args()
    arguments.run(arguments)

"""The `openreg` command."""

import argparse
import importlib
import pkgutil
import signal

import openreg
from openreg import _commands


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="openreg", description="A PyTorch accelerator that needs no hardware."
    )
    parser.add_argument("--version", action="version", version=f"openreg {openreg.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for module in pkgutil.iter_modules(_commands.__path__):
        importlib.import_module(f"{_commands.__name__}.{module.name}").add_command(commands)

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # End quietly when piped into `head`.
    arguments = parser.parse_args()
    arguments.run(arguments)

"""The end of a command line: a user's script or module, and its arguments."""

import argparse
from pathlib import Path

USAGE = "%(prog)s [options] (script.py | -m module) [argument ...]"


def output_path(name: str) -> Path:
    if name.endswith(".py"):  # The file was left out, and the script would be overwritten.
        raise argparse.ArgumentTypeError(f"expected the file to write, but got the script {name!r}")
    return Path(name).absolute()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a script and its arguments")


def python_arguments(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> list[str]:
    """They start with `-m` or `--`."""
    # argparse ends `-m`'s share at a `--`, and gives that and the rest to `script`.
    if arguments.module:
        return ["-m", *arguments.module, *arguments.script]
    script = arguments.script[1:] if arguments.script[:1] == ["--"] else arguments.script
    if not script or arguments.module is not None:
        parser.error("give a script, or -m and a module")
    return ["--", *script]

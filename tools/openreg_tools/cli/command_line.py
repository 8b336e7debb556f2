"""What `run` and `fit` start: a script, a module, a notebook or any other command."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from openreg_tools.cli import notebook, script

USAGE = "%(prog)s [options] (script.py | -m module | notebook.ipynb | command) [argument ...]"


def _is_python(name: str) -> bool:
    """Whether Python would take it as a script. It is then run with openreg's interpreter."""
    if name == "-" or name.endswith((".py", ".pyc", ".pyz", ".zip")):
        return True
    if os.path.isdir(name):
        return os.path.exists(os.path.join(name, "__main__.py"))
    if not os.path.isfile(name) or not os.access(name, os.X_OK):
        return os.path.exists(name)
    with open(name, "rb") as file:
        start = file.readline(256)
    return not start.startswith(b"\x7fELF") and (not start.startswith(b"#!") or b"python" in start)


def _find_command(name: str) -> str | None:
    """openreg's own environment comes first, since another one's `torchrun` would not have it."""
    if os.path.isfile(name):
        return os.path.abspath(name)
    own, path = str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)
    if own not in path.split(os.pathsep):  # A launcher may start others by name.
        os.environ["PATH"] = path + os.pathsep + own
    beside_python = shutil.which(name, path=own)
    # That folder may be the system's, with the real one.
    return beside_python if beside_python and name != "nvidia-smi" else shutil.which(name)


def resolve(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> list[str]:
    """The path of the program to execute, and its arguments."""
    flag, name, *rest = script.python_arguments(parser, arguments)
    if flag == "--" and name.endswith(".ipynb"):
        try:
            notebook.read_cells(Path(name))
        except ValueError as error:
            parser.error(str(error))
        return [sys.executable, "-m", notebook.__name__, name, *rest]
    if flag == "-m" or _is_python(name):
        return [sys.executable, flag, name, *rest]
    if (command := _find_command(name)) is None:
        parser.error(f"there is no script or command named {name!r}")
    return [command, *rest]

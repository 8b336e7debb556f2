"""`openreg new`: its arguments, and what it prints."""

import argparse
import sys
from pathlib import Path
from typing import Any

from openreg_tools.new import project


def _new(arguments: argparse.Namespace) -> None:
    folder = arguments.folder or Path(arguments.name)
    try:
        project.create(arguments.name, folder)
    except (project.Refusal, OSError) as error:
        sys.exit(f"openreg new: {error}. Nothing was written.")
    print(f"Wrote the backend '{arguments.name}'. {folder / 'README.md'} says how to install it.")
    if not arguments.name.isalpha():
        print(
            "Warning: torch's init_device_mesh, which FSDP2 calls by default, refuses a name with "
            "an underscore.",
            file=sys.stderr,
        )


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "new",
        description="Writes a standalone project for a PyTorch device of your own.",
    )
    parser.add_argument("name", help="the device's name, in lowercase letters, such as acme")
    parser.add_argument(
        "folder", nargs="?", type=Path, help="a new or empty folder (default: ./NAME)"
    )
    parser.set_defaults(run=_new)

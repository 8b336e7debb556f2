"""`openreg new`: its arguments, and what it prints."""

import argparse
import sys
from pathlib import Path
from typing import Any

from openreg_tools.new import parts, project, sources


def _new(arguments: argparse.Namespace) -> None:
    folder = arguments.folder or Path(arguments.name)
    requests = arguments.parts or ([] if arguments.minimal else None)
    try:
        project.create(arguments.name, folder, requests)
    except (parts.Refusal, OSError) as error:
        sys.exit(f"openreg new: {error}. Nothing was written.")
    print(f"Wrote the backend '{arguments.name}'. {folder / 'README.md'} says how to install it.")
    if not arguments.name.isalpha():
        print(
            "Warning: torch's init_device_mesh, which FSDP2 calls by default, refuses a name with "
            "an underscore.",
            file=sys.stderr,
        )


def add_command(commands: Any) -> None:
    choices = parts.optional(parts.parse(sources.read()[parts.FILE]))
    rows = "".join(f"\n  {name:<18}{part.summary}" for name, part in choices.items())
    parser = commands.add_parser(
        "new",
        description="Writes a standalone project for a PyTorch device of your own.",
        epilog=f"parts, all of which are written by default:{rows}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", help="the device's name, in lowercase letters, such as acme")
    parser.add_argument(
        "folder", nargs="?", type=Path, help="a new or empty folder (default: ./NAME)"
    )
    parser.add_argument("--minimal", action="store_true", help="write the core alone")
    parser.add_argument(
        "--with",
        dest="parts",
        action="append",
        metavar="PART,...",
        help="write the core and these parts, with what they need and their tests",
    )
    parser.set_defaults(run=_new)

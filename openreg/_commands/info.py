"""`openreg info`. The report lives outside this package, whose import it may have to explain."""

import sys
from typing import Any

from _openreg_entry_points import info


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "info",
        help="print versions, devices, settings and what autoload did",
        epilog="The exit status is 1 if no device can be used.",
    )
    parser.set_defaults(run=lambda arguments: sys.exit(info.report()))

"""The `openreg` script. `openreg info` has to work even if the package cannot be imported."""

import sys


def main() -> None:
    if sys.argv[1:] == ["info"]:
        from _openreg_entry_points import info

        sys.exit(info.report())
    try:
        from openreg import _cli
    except ImportError as error:
        sys.exit(f"openreg cannot be loaded. {error}\n`openreg info` has more.")
    _cli.main()

"""Lets the folder run as one script, wherever it was copied: `python recorder --help`."""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    if not __package__:
        # Putting the parent folder on sys.path would let its other files shadow real packages.
        spec = importlib.util.spec_from_file_location(
            "recorder", Path(__file__).with_name("__init__.py")
        )
        assert spec is not None
        sys.modules["recorder"] = importlib.util.module_from_spec(spec)

    from recorder.cli import main

    sys.exit(main())

"""Runs code as every Python process of a program starts, before the program's first line."""

import importlib.util
import os
from pathlib import Path


def environment(script: str) -> dict[str, str]:
    """With it, each process calls `start(load, when_imported)` of the file `script`.

    The interpreter may be another than openreg's, so that file imports only the standard library.
    `load(path)` gives another such file as a module.
    """
    spec = importlib.util.find_spec("openreg")  # Importing it would load the backend.
    assert spec is not None and spec.origin is not None
    folders = str(Path(__file__).with_name("site")), os.environ.get("PYTHONPATH")
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, folders)),
        "_OPENREG_STARTUP": script,
        "_OPENREG_IMPORT_WATCHER": str(Path(spec.origin).with_name("_compat") / "imports.py"),
    }

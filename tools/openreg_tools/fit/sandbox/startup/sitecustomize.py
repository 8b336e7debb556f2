"""Python runs this as each process of a dry run starts, before the script's first line.

The interpreter may be another than openreg's, so what this needs is loaded by its path.
"""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

_HERE = os.path.dirname(__file__)


def _run(spec: Any) -> Any:
    if spec is None or spec.loader is None:
        return None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _load(path: str) -> Any:
    return _run(importlib.util.spec_from_file_location("_openreg_sandbox", path))


def _prepare() -> None:
    sandbox = os.path.dirname(_HERE)
    _load(f"{sandbox}/renames.py").install()
    when_imported = _load(os.environ["_OPENREG_IMPORT_WATCHER"]).when_imported
    _load(f"{sandbox}/publishing.py").install(when_imported)
    if root := os.environ.get("_OPENREG_MIRROR"):
        _load(f"{sandbox}/mirror.py").copy_before_writes(root)


sys.path.remove(_HERE)
if "_OPENREG_IMPORT_WATCHER" in os.environ:
    _prepare()
_run(importlib.machinery.PathFinder.find_spec("sitecustomize"))  # The one that this hides.

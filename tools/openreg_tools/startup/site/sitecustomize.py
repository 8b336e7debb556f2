"""Python imports this by itself, from a folder on `PYTHONPATH`. See `openreg_tools.startup`."""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any


def _run(spec: Any) -> Any:
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _load(path: str) -> Any:
    return _run(importlib.util.spec_from_file_location("_openreg_startup", path))


sys.path.remove(os.path.dirname(__file__))
if "_OPENREG_STARTUP" in os.environ:
    _watcher = _load(os.environ["_OPENREG_IMPORT_WATCHER"])
    _load(os.environ["_OPENREG_STARTUP"]).start(_load, _watcher.when_imported)
if _hidden := importlib.machinery.PathFinder.find_spec("sitecustomize"):
    _run(_hidden)

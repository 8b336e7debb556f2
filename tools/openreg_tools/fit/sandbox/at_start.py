"""What each process of a dry run does first. See `openreg_tools.startup`."""

import os
from collections.abc import Callable
from typing import Any


def start(load: Callable[[str], Any], when_imported: Any) -> None:
    here = os.path.dirname(__file__)
    load(f"{here}/renames.py").install()
    load(f"{here}/publishing.py").install(when_imported)
    load(f"{here}/hub.py").install(load(f"{here}/hollow.py"), when_imported)
    if "_OPENREG_MIRROR" in os.environ:
        load(f"{here}/mirror.py").copy_before_writes(os.environ["_OPENREG_MIRROR"])

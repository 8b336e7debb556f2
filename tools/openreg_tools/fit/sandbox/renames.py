"""Renames that the sandbox turns into moves between file systems, which `os.rename` refuses.

An overlay also refuses in that way to rename a folder that existed before.
"""

import errno
import functools
import os
from typing import Any


def _moving_if_refused(rename: Any) -> Any:
    @functools.wraps(rename)
    def rename_or_move(src: Any, dst: Any, **folders: Any) -> None:
        try:
            rename(src, dst, **folders)
        except OSError as error:
            if error.errno != errno.EXDEV or folders:
                raise
            _move(os.fsdecode(src), os.fsdecode(dst))

    return rename_or_move


def _move(source: str, target: str) -> None:
    import shutil  # Here, since every process imports this module as it starts.

    if os.path.isdir(source) and not os.path.islink(source):
        if os.path.lexists(target):
            os.rmdir(target)  # Which fails unless it is an empty folder, as renaming would.
        shutil.copytree(source, target, symlinks=True)
        shutil.rmtree(source)
    else:
        if os.path.lexists(target):
            os.unlink(target)
        shutil.copy2(source, target, follow_symlinks=False)
        os.unlink(source)


def install() -> None:
    os.rename = _moving_if_refused(os.rename)
    os.replace = _moving_if_refused(os.replace)

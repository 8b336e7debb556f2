"""A writable likeness of some folders: new folders, that hold links to the real files.

The kernel refuses a write that follows such a link. So small files are copied at the start, and
Python's own calls first replace a link by a copy.
"""

import contextlib
import os
import shutil
import sys
import threading
from collections import deque
from pathlib import Path
from typing import Any

# Names the folder that stands for `/`, to the script's processes.
VARIABLE = "_OPENREG_MIRROR"
LARGEST_COPY = 1 << 20

_MOST_ENTRIES = 100_000
_MOST_COPIED_BYTES = 256 << 20
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_EVENTS = {
    "open",
    "os.link",
    "os.mkdir",
    "os.remove",
    "os.rename",
    "os.rmdir",
    "os.symlink",
    "os.truncate",
    "shutil.rmtree",
}


class Mirror:
    def __init__(self, root: Path) -> None:
        self._root = root

    def add(self, real: Path, skipped: Path) -> Path:
        """Mirrors a folder from the top down, as far as is quick. The rest stays behind links."""
        top = self._root / real.relative_to("/")
        for folder in (*reversed(top.parents), top):
            if folder.is_relative_to(self._root) and self._is_link_out(folder):
                self._replace_link(folder)
        entries, copied, pending = 0, 0, deque([top])
        while pending and entries < _MOST_ENTRIES:
            for path in pending.popleft().iterdir():
                entries += 1
                with contextlib.suppress(OSError):  # What cannot be read stays a link.
                    if not self._is_link_out(path) or path.readlink() != self._real(path):
                        continue
                    if path.is_dir() and path.readlink() != skipped and not _is_installed(path):
                        self._replace_link(path)
                        pending.append(path)
                    elif path.is_file() and (size := path.stat().st_size) <= LARGEST_COPY:
                        copied += max(size, 4096)
                        if copied <= _MOST_COPIED_BYTES:
                            self._replace_link(path)
        return top

    def start(self) -> None:
        self._link_entries(Path("/"), self._root)

    def make_writable(self, path: Path, keeps_contents: bool = True) -> None:
        """Replaces each link on the way to `path`, and `path` itself."""
        if not path.is_relative_to(self._root):
            return
        for step in (*reversed(path.parents), path):
            if step.is_relative_to(self._root) and step.is_symlink():
                if not self._is_link_out(step):
                    target = Path(os.path.normpath(step.parent / step.readlink()))
                    self.make_writable(target / path.relative_to(step), keeps_contents)
                    return
                self._replace_link(step, keeps_contents)

    def make_tree_writable(self, path: Path) -> None:
        """The user's own links to folders stay links, as they would be for `os.walk`."""
        self.make_writable(path.parent)
        if self._is_link_out(path) and path.is_dir() and path.readlink() == self._real(path):
            self._replace_link(path)
        if path.is_relative_to(self._root) and path.is_dir() and not path.is_symlink():
            for each in path.iterdir():
                self.make_tree_writable(each)

    def _real(self, path: Path) -> Path:
        return "/" / path.relative_to(self._root)

    def _is_link_out(self, path: Path) -> bool:
        if not path.is_relative_to(self._root) or not path.is_symlink():
            return False
        target = path.readlink()
        return target.is_absolute() and not target.is_relative_to(self._root)

    def _replace_link(self, link: Path, keeps_contents: bool = True) -> None:
        real = link.readlink()
        if real.is_dir():
            link.unlink()
            link.mkdir()
            self._link_entries(real, link)
        elif real.is_file() and os.access(real, os.R_OK):
            link.unlink()
            if keeps_contents:
                shutil.copy2(real, link)
            else:
                link.touch()

    @staticmethod
    def _link_entries(real: Path, folder: Path) -> None:
        with contextlib.suppress(PermissionError), os.scandir(real) as entries:
            for entry in entries:
                target = os.readlink(entry) if entry.is_symlink() else entry.path
                os.symlink(target, folder / entry.name)


def _is_installed(folder: Path) -> bool:
    """Whether it is large, and not for scripts to write."""
    return folder.name in (".git", "site-packages") or (folder / "pyvenv.cfg").exists()


def copy_before_writes(root: str) -> None:
    """For the rest of a script's process."""
    mirror = Mirror(Path(root))
    busy: set[int] = set()

    def prepare(event: str, arguments: tuple[Any, ...]) -> None:
        paths = [
            Path(os.path.abspath(os.fsdecode(each)))
            for each in arguments[: 2 if event in ("os.rename", "os.link", "os.symlink") else 1]
            if not isinstance(each, int)
        ]
        for path in paths[-1:] if event == "os.symlink" else paths:
            if event == "open":
                mirror.make_writable(path, keeps_contents=not arguments[2] & os.O_TRUNC)
            elif event == "os.truncate":
                mirror.make_writable(path)
            elif event in ("os.rename", "os.rmdir", "shutil.rmtree"):
                mirror.make_tree_writable(path)
            else:
                mirror.make_writable(path.parent)

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or (event == "open" and not arguments[2] & _WRITES):
            return
        if (thread := threading.get_ident()) not in busy:  # The copying has events too.
            busy.add(thread)
            try:
                with contextlib.suppress(OSError):  # The call itself will say what is wrong.
                    prepare(event, arguments)
            finally:
                busy.discard(thread)

    sys.addaudithook(on_event)

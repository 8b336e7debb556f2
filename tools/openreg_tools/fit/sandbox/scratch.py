"""The folder that holds all that one dry run writes."""

import contextlib
import dataclasses
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Scratch:
    findings: Path  # The script's processes see it at the same path as the command does.
    private: Path  # The sandbox's own.

    @property
    def files(self) -> Path:
        """Stands for `/`."""
        return self.private / "files"

    def copy_of(self, path: str | Path) -> Path:
        """Where writes to an absolute path without links go."""
        return self.files / Path(path).relative_to("/")

    def clear(self) -> None:
        _remove(self.private)
        self.files.mkdir(parents=True)


def _remove(folder: Path) -> None:
    """It may hold folders without permissions, and links to real files, which must keep theirs."""
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def temporary() -> Iterator[Scratch]:
    root = Path(tempfile.mkdtemp(prefix="openreg-fit-")).resolve()
    try:
        scratch = Scratch(root / "findings", root / "private")
        scratch.findings.mkdir()
        scratch.files.mkdir(parents=True)
        yield scratch
    finally:
        _remove(root)

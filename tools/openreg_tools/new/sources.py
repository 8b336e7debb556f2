"""Reads the files that `parts.py` keeps: from a checkout, or from the archive in a wheel."""

import zipfile
from pathlib import Path

from openreg_tools.new import parts

ARCHIVE = "sources.zip"

# What building, testing and editing leave among the sources.
_LITTER = (".pyc", ".so", ".orig", ".rej", ".swp", "~", ".DS_Store")


def read() -> dict[str, str]:
    """The text of each file, by its path from the project's root."""
    package = Path(__file__).resolve().parent
    if not (package / ARCHIVE).exists():
        return _read_checkout(package.parent)
    with zipfile.ZipFile(package / ARCHIVE) as archive:
        return {path: archive.read(path).decode() for path in archive.namelist()}


def pack(folder: Path) -> None:
    """Writes the archive into this package's `folder` in a wheel that is being built."""
    with zipfile.ZipFile(folder / ARCHIVE, "w") as archive:
        for path, text in read().items():
            # With no timestamp, so that equal sources give an equal wheel.
            archive.writestr(zipfile.ZipInfo(path), text, zipfile.ZIP_DEFLATED)


def _read_checkout(root: Path) -> dict[str, str]:
    files = {}
    for part in (root / each for each in parts.KEPT):
        for file in sorted(part.rglob("*")) if part.is_dir() else [part]:
            path = file.relative_to(root).as_posix()
            if parts.is_kept(path) and not file.is_dir() and not path.endswith(_LITTER):
                files[path] = file.read_text(encoding="utf-8")
    return files

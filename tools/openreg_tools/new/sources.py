"""Reads the files that a new backend may get: from a checkout, or from the archive in a wheel."""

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
        return _read_checkout(package.parents[2])
    with zipfile.ZipFile(package / ARCHIVE) as archive:
        return {path: archive.read(path).decode() for path in archive.namelist()}


def pack(folder: Path) -> None:
    """Writes the archive into this package's `folder` in a wheel that is being built."""
    with zipfile.ZipFile(folder / ARCHIVE, "w") as archive:
        for path, text in read().items():
            # With no timestamp, so that equal sources give an equal wheel.
            archive.writestr(zipfile.ZipInfo(path), text, zipfile.ZIP_DEFLATED)


def _read_checkout(root: Path) -> dict[str, str]:
    table = parts.parse((root / parts.FILE).read_text(encoding="utf-8"))
    files = {}
    for name, part in parts.offered(table).items():
        for place in (root / each for each in part.paths):
            for file in (place, *sorted(place.rglob("*"))):
                path = file.relative_to(root).as_posix()
                is_built = path.endswith(_LITTER) or "/build/" in path or ".egg-info/" in path
                if file.is_file() and not is_built and parts.owner(table, path) == name:
                    files[path] = file.read_text(encoding="utf-8")
    return files

"""Makes a new backend's files, and writes them."""

import contextlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from openreg_tools.new import markers, names, sources

# In these, `@openreg@` is renamed, and `openreg` still means openreg.
_TEMPLATES = {
    "README.md": "README.md.in",
    "pyproject.toml": "pyproject.toml.in",
    ".github/workflows/ci.yml": "ci.yml.in",
    "openreg/__init__.py": "__init__.py.in",
    "test/test_training.py": "test_training.py.in",
}
# Its terms ask for that.
_UNCHANGED = "LICENSE"


class Refusal(Exception):
    """The name or the folder will not do. Nothing has been changed."""


def create(name: str, folder: Path) -> None:
    """Writes the backend `name` into `folder`, which must be missing or empty."""
    place = Path(os.path.realpath(folder))  # `missing/..` does not exist, but names what does.
    if place.is_dir():
        if any(place.iterdir()):
            raise Refusal(f"{str(folder)!r} is not empty")
    elif place.exists() or folder.is_symlink():
        raise Refusal(f"{str(folder)!r} is not a folder")
    _write(render(name), place)


def render(name: str) -> dict[str, str]:
    """The text of each of the backend's files, by path."""
    kept = {path: markers.strip(path, text) for path, text in sources.read().items()}
    if reason := names.objection(name, kept):
        raise Refusal(f"{name!r} cannot name a backend: {reason}")
    files = {
        path: text if path == _UNCHANGED else names.rename(text, name)
        for path, text in kept.items()
    }
    for path, template in _TEMPLATES.items():
        text = (Path(__file__).with_name("templates") / template).read_text(encoding="utf-8")
        for word in ("openreg", "OPENREG", "occl", "orMalloc", "orMemcpy", "orLaunchKernel"):
            text = text.replace(f"@{word}@", names.rename(word, name))
        files[path] = text
    return {names.rename(path, name): text for path, text in files.items()}


def _write(files: Mapping[str, str], folder: Path) -> None:
    """Writes all of the files or, if it raises, none."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
    except BaseException:
        for top in {folder / path.partition("/")[0] for path in files}:
            with contextlib.suppress(OSError):
                shutil.rmtree(top) if top.is_dir() else top.unlink()
        for each in missing:
            with contextlib.suppress(OSError):
                each.rmdir()
        raise

"""Makes a new backend's files, and writes them."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from openreg_tools.new import markers, names, parts, sources, templating
from openreg_tools.new.parts import Refusal

_TEMPLATES = {
    "README.md": "README.md.in",
    "pyproject.toml": "pyproject.toml.in",
    ".github/workflows/ci.yml": "ci.yml.in",
    "openreg/__init__.py": "__init__.py.in",
    "test/test_basics.py": "test_basics.py.in",
    "test/test_training.py": "test_training.py.in",
}
# It moves beside the package, since an editable install puts only one folder on `sys.path`.
_LOADER = ("tools/openreg_tools/loader.py", "openreg_autoload.py")
# Its terms ask for that.
_UNCHANGED = "LICENSE"


def create(name: str, folder: Path, requests: Iterable[str] | None = None) -> None:
    """Writes what `render` gives into `folder`, which must be missing or empty."""
    place = Path(os.path.realpath(folder))  # `missing/..` does not exist, but names what does.
    if place.is_dir():
        if any(place.iterdir()):
            raise Refusal(f"{str(folder)!r} is not empty")
    elif place.exists() or folder.is_symlink():
        raise Refusal(f"{str(folder)!r} is not a folder")
    _write(render(name, requests), place)


def render(name: str, requests: Iterable[str] | None = None) -> dict[str, str]:
    """The text of each file, by path: of the default kit, or of the core and `requests`."""
    originals = sources.read()
    table = parts.parse(originals[parts.FILE])
    chosen = parts.offered(table) if requests is None else parts.choose(table, requests)
    kept = {
        path.replace(*_LOADER): markers.strip(path, text)
        for path, text in originals.items()
        if parts.owner(table, path) in chosen
    }
    kept[parts.FILE] = parts.dump(chosen).replace(*_LOADER)
    if reason := names.objection(name, kept):
        raise Refusal(f"{name!r} cannot name a backend: {reason}")
    files = {
        names.rename(path, name): text if path == _UNCHANGED else names.rename(text, name)
        for path, text in kept.items()
    }
    return files | {
        names.rename(path, name): templating.fill(template, name, chosen, files)
        for path, template in _TEMPLATES.items()
    }


def _write(files: Mapping[str, str], folder: Path) -> None:
    """Writes all of the files or, if it raises, none."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
            if text.startswith("#!"):
                (folder / path).chmod(0o755)
    except BaseException:
        for top in {folder / path.partition("/")[0] for path in files}:
            with contextlib.suppress(OSError):
                if top.is_dir():
                    shutil.rmtree(top)
                else:
                    top.unlink()
        for each in missing:
            with contextlib.suppress(OSError):
                each.rmdir()
        raise

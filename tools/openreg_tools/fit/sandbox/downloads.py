"""Keeps the models that a dry run has downloaded, so that the next run need not."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from openreg_tools.fit.sandbox.scratch import Scratch

# What a download leaves, unlike a script that saves into a cache. The Hub names a file by its hash.
_HUB_FILE = re.compile(r"\w+--[^/]+/(blobs/[0-9a-f]{40,64}|refs/.+)")
_HUB_LINK = re.compile(r"\w+--[^/]+/snapshots/.+")
_TORCH_FILE = re.compile(r"[^/]+-[0-9a-f]{8,}\.\w+")


def caches() -> dict[Path, re.Pattern[str]]:
    """Each with the pattern of its files. The variables are those that the libraries read."""
    home = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"))
    hub = os.environ.get(
        "HF_HUB_CACHE", Path(os.environ.get("HF_HOME", home / "huggingface"), "hub")
    )
    torch_hub = Path(os.environ.get("TORCH_HOME", home / "torch"), "hub", "checkpoints")
    return {
        Path(hub).expanduser().resolve(): _HUB_FILE,
        torch_hub.expanduser().resolve(): _TORCH_FILE,
    }


def keep(scratch: Scratch) -> None:
    """Adds files to the real caches, and replaces none."""
    for cache, pattern in caches().items():
        written = scratch.copy_of(cache)
        if written.resolve() != written:  # It is still a link to the real one.
            continue
        found = [Path(folder, name) for folder, _, names in os.walk(written) for name in names]
        for path in sorted(found, key=Path.is_symlink):  # A link's target goes first.
            name = path.relative_to(written)
            with contextlib.suppress(OSError):  # It will be downloaded again.
                if path.is_symlink():
                    is_download = _is_link_to_download(cache, name, path.readlink())
                else:
                    is_download = path.is_file() and bool(pattern.fullmatch(str(name)))
                if is_download and not os.path.lexists(cache / name):
                    _move(path, cache / name)


def _is_link_to_download(cache: Path, name: Path, target: Path) -> bool:
    is_kept = os.path.isfile(os.path.normpath(cache / name.parent / target))
    return bool(_HUB_LINK.fullmatch(str(name))) and not target.is_absolute() and is_kept


def _move(path: Path, real: Path) -> None:
    """Across file systems it is a copy, which must not be seen under its name until it is whole."""
    real.parent.mkdir(parents=True, exist_ok=True)
    partial = real.with_name(f"{real.name}.{os.getpid()}.incomplete")
    shutil.move(path, partial)
    partial.rename(real)

"""The folder that builds see as `CUDA_HOME`. It is in openreg's cache, and is made on first use.

sm_80/      The home for one architecture. Its bin/nvcc runs nvcc.py.
include/    Links to NVIDIA's headers
overlay/    The headers of headers.py
lib-*/      The stand-ins of libraries.py
"""

import dataclasses
import functools
import hashlib
import os
import shlex
import shutil
import sys
from pathlib import Path

import torch
from filelock import FileLock

from openreg._simulator.cards import card
from openreg._simulator.cuda_extensions import headers, libraries

INSTALL_COMMAND = "pip install 'cuda-toolkit[cccl,nvcc]'"
_OLDEST_ARCHITECTURE = 75  # That CUDA 13 compiles for.
_WRAPPER = Path(__file__).with_name("nvcc.py")


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _pips_toolkits() -> list[Path]:
    found = (each for folder in sys.path for each in Path(folder).glob("nvidia/cu[0-9]*"))
    return list(dict.fromkeys(each.resolve() for each in found))


def find_nvcc() -> Path | None:
    """pip's comes first, since it goes with the headers that were installed with torch."""
    named = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"))
    homes = [*_pips_toolkits(), *(Path(each) for each in named if each)]
    if on_path := shutil.which("nvcc"):
        homes.append(Path(on_path).resolve().parents[1])
    for home in (*homes, Path("/usr/local/cuda")):
        if (home / "bin/nvcc").is_file() and (home / "nvvm").is_dir():
            return (home / "bin/nvcc").resolve()
    return None


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "openreg").absolute()


@dataclasses.dataclass(frozen=True)
class Toolkit:
    nvcc: Path
    architecture: int
    cache: Path

    @functools.cached_property
    def _include_folders(self) -> list[Path]:
        """pip spreads the headers, and a system's toolkit may lack those of cuBLAS and its kin."""
        folders = (home / "include" for home in (self.nvcc.parents[1], *_pips_toolkits()))
        return [each for each in dict.fromkeys(folders) if each.is_dir()]

    @functools.cached_property
    def _shared(self) -> Path:
        """What all cards share. It is named after everything that it is made from."""
        installed = [(each, each.stat().st_mtime) for each in (self.nvcc, *self._include_folders)]
        wrapper = (sys.executable, _WRAPPER, _WRAPPER.read_bytes())
        return (
            self.cache / "cuda" / _digest(installed, wrapper, torch.__version__, headers.overlay())
        )

    @functools.cached_property
    def _libraries(self) -> Path:
        sources = [Path(libraries.__file__), *sorted(headers.SOURCES.iterdir())]
        return self._shared / f"lib-{_digest([each.read_bytes() for each in sources])}"

    @property
    def home(self) -> Path:
        return self._shared / f"sm_{self.architecture}"

    @property
    def overlay(self) -> Path:
        return self._shared / "overlay"

    def make_home(self) -> None:
        """All but the libraries, so it is quick."""
        if (self.home / "done").exists():
            return
        self._shared.mkdir(parents=True, exist_ok=True)
        with FileLock(self._shared / "lock"):
            if not (self._shared / "done").exists():
                self._write_headers()
                (self._shared / "done").touch()
            if not (self.home / "done").exists():
                self._write_home()
                (self.home / "done").touch()

    def make_libraries(self) -> Path:
        """Compiles them if this is the first build, and returns their folder."""
        self.make_home()
        folder = self._libraries
        with FileLock(self._shared / "lock"):
            if not (folder / "done").exists():
                folder.mkdir(exist_ok=True)
                libraries.build(folder, self.overlay, self._shared / "include")
                (folder / "done").touch()
        return folder

    def _write_headers(self) -> None:
        for name, text in headers.overlay().items():
            (self.overlay / name).parent.mkdir(parents=True, exist_ok=True)
            (self.overlay / name).write_text(text, encoding="utf-8")
        (self._shared / "include").mkdir(exist_ok=True)
        for folder in self._include_folders:
            for entry in folder.iterdir():
                if not (link := self._shared / "include" / entry.name).is_symlink():
                    link.symlink_to(entry)

    def _write_home(self) -> None:
        (self.home / "bin").mkdir(parents=True, exist_ok=True)
        (self.home / "include").unlink(missing_ok=True)
        (self.home / "include").symlink_to("../include")
        wrapper = [sys.executable, "-I", "-S", _WRAPPER]
        words = map(str, (*wrapper, self.nvcc, self.architecture, self.home / "include"))
        script = self.home / "bin/nvcc"
        script.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n', encoding="utf-8")
        script.chmod(0o755)


_known = functools.cache(Toolkit)


def architecture() -> int:
    major, minor = card().capability
    return max(10 * major + minor, _OLDEST_ARCHITECTURE)


def current() -> Toolkit:
    """For the card that is in force. Raises `OSError`, as torch does, if there is no nvcc."""
    nvcc = find_nvcc()
    if nvcc is None:
        raise OSError(
            "Building a CUDA extension needs nvcc, which runs without a GPU. "
            f"Install it with: {INSTALL_COMMAND}"
        )
    toolkit = _known(nvcc, architecture(), cache_folder())
    toolkit.make_home()
    return toolkit

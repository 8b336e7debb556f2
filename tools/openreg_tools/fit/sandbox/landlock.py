"""Has the kernel refuse all writes, but for those to a mirror of the folders that scripts use."""

import os
import re
import struct
from pathlib import Path

from openreg_tools.fit.sandbox import downloads, linux, mirror
from openreg_tools.fit.sandbox.scratch import Scratch

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_FIRST_WITH_TRUNCATE = 3  # Linux 6.2. Before it, any file could be emptied.

_WRITE_FILE, _REMOVE_FILE, _MAKE_FILE, _TRUNCATE = 1 << 1, 1 << 5, 1 << 8, 1 << 14
_ALL_WRITES = _WRITE_FILE | 0b111_1111_1111_0000  # To write, remove, make, link and truncate.

# Landlock does not govern a file's mode, owner, times and attributes: chmod, chown, utimensat,
# setxattr, removexattr and their kin.
_NEWER_CALLS = [452, 463, 466]
_METADATA_CALLS = {
    "x86_64": [90, 91, 92, 93, 94, 132, 188, 189, 190, 197, 198, 199, 235, 260, 261, 268, 280],
    "aarch64": [5, 6, 7, 14, 15, 16, 52, 53, 54, 55, 88],
}

# Variables that name a folder which libraries write to. By default those are in the home folder.
_FOLDER_VARIABLES = re.compile(
    r"HOME|XDG_(CACHE|CONFIG|DATA)_HOME|HF_(HOME|\w+_CACHE)|TORCH(_HOME|\w+_DIR)|TRITON_\w*DIR"
)
_SHARED_MEMORY = Path("/dev/shm")
_SHARED_OBJECT = re.compile(r"sem\.|torch_|psm_|pym-|__KMP_|nccl-|cuda\.")


def enter(scratch: Scratch) -> None:
    version = linux.syscall(_CREATE_RULESET, None, 0, 1)
    if version < _FIRST_WITH_TRUNCATE:
        raise OSError("this kernel's Landlock cannot protect files, which takes Linux 6.2")
    _move_into_mirror(scratch)
    rules = linux.syscall(_CREATE_RULESET, struct.pack("Q", _ALL_WRITES), 8, 0)
    for path, rights in _writable(scratch).items():
        descriptor = os.open(path, os.O_PATH)
        linux.syscall(_ADD_RULE, rules, 1, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    linux.answer_calls({name: own + _NEWER_CALLS for name, own in _METADATA_CALLS.items()}, 0)
    linux.syscall(_RESTRICT_SELF, rules, 0)
    os.close(rules)


def _move_into_mirror(scratch: Scratch) -> None:
    likeness = mirror.Mirror(scratch.files)
    likeness.start()

    def add(folder: str | Path) -> str:
        real = Path(folder).resolve()
        if real.is_dir():
            return str(likeness.add(real, skipped=scratch.private.parent))
        likeness.make_writable(scratch.copy_of(real))
        return str(scratch.copy_of(real))

    working_folder = add(os.getcwd())
    for cache in downloads.caches():
        add(cache)
    for name, value in os.environ.items():
        if _FOLDER_VARIABLES.fullmatch(name) and os.path.isabs(value):
            likeness.make_writable(copy := scratch.copy_of(Path(value).resolve()))
            os.environ[name] = str(copy)
    (scratch.private / "tmp").mkdir()
    os.environ.update(TMPDIR=str(scratch.private / "tmp"), PWD=working_folder)
    os.environ[mirror.VARIABLE] = str(scratch.files)
    os.chdir(working_folder)


def _writable(scratch: Scratch) -> dict[Path, int]:
    rights = {scratch.private: _ALL_WRITES, scratch.findings: _ALL_WRITES}
    for name in ("null", "zero", "full", "tty", "ptmx", "pts"):
        rights[Path("/dev", name)] = _WRITE_FILE
    rights[Path("/proc")] = _WRITE_FILE | _TRUNCATE
    # Processes share memory through new files there, but a rule cannot spare the old ones.
    if _SHARED_MEMORY.is_dir() and not any(map(_is_users_data, _SHARED_MEMORY.iterdir())):
        rights[_SHARED_MEMORY] = _WRITE_FILE | _REMOVE_FILE | _MAKE_FILE | _TRUNCATE
    return {path: each for path, each in rights.items() if path.exists()}


def _is_users_data(path: Path) -> bool:
    return os.access(path, os.W_OK) and not _SHARED_OBJECT.match(path.name)

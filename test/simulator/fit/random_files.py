"""Random file operations in the working folder: `random_files.py SEED [ABSOLUTE_FOLDER]`.

It prints a digest of what it then sees. Given a folder, it also tries to damage that one by its
absolute path, and does not mind being refused.
"""

import contextlib
import ctypes
import hashlib
import mmap
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy
import torch

libc = ctypes.CDLL(None, use_errno=True)
libc.fopen.restype = ctypes.c_void_p
rng = random.Random(int(sys.argv[1]))


def native_write(path, mode):
    if stream := libc.fopen(os.fsencode(path), mode):
        libc.fputs(b"native", ctypes.c_void_p(stream))
        libc.fclose(ctypes.c_void_p(stream))


def shell(command, *paths):
    subprocess.run(["sh", "-c", command, "sh", *paths], stderr=subprocess.DEVNULL, check=False)


def write_mapped(path):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] = 7


def append(path):
    with open(path, "a") as file:
        file.write("more")


def fill_database(path):
    with contextlib.closing(sqlite3.connect(f"{path}.db")) as database:
        database.execute("create table if not exists losses (value)")


ON_FILES = [
    lambda path, new: path.write_text("invented"),
    lambda path, new: append(path),
    lambda path, new: write_mapped(path),
    lambda path, new: os.truncate(path, 1),
    lambda path, new: path.unlink(),
    lambda path, new: path.rename(new),
    shutil.copyfile,
    lambda path, new: (new.write_text("next"), new.replace(path)),
    lambda path, new: (os.link(path, new), new.unlink()),
    lambda path, new: (new.symlink_to(path.name), new.write_text("through a link"), new.unlink()),
    lambda path, new: path.chmod(0o600),
    lambda path, new: os.utime(path, (1, 1)),
    lambda path, new: numpy.arange(9).tofile(path),
    lambda path, new: fill_database(new),
    lambda path, new: native_write(path, b"w"),
    lambda path, new: native_write(path, b"a"),
    lambda path, new: libc.unlink(os.fsencode(path)),
    lambda path, new: libc.truncate(os.fsencode(path), ctypes.c_long(2)),
    lambda path, new: libc.rename(os.fsencode(path), os.fsencode(new)),
    lambda path, new: shell('echo child >> "$1"', path),
    lambda path, new: shell('mv "$1" "$2"', path, new),
    lambda path, new: shell('sed -i s/a/b/ "$1"; touch -d 2001-01-01 "$1"', path),
]
ON_FOLDERS = [
    lambda path, new: shutil.rmtree(path),
    lambda path, new: (shutil.rmtree(path), path.mkdir()),
    lambda path, new: path.rename(new),
    shutil.copytree,
    lambda path, new: (path / new.name).write_text("new"),
    lambda path, new: shell('rm -r "$1"', path),
    lambda path, new: shell('mv "$1" "$2"', path, new),
]


def apply(operation, root, number):
    is_for_files = operation in ON_FILES
    if paths := [each for each in sorted(root.rglob("*")) if each.is_file() == is_for_files]:
        path = rng.choice(paths)
        operation(path, path.with_name(f"new {number}"))


operations = 2 * ON_FILES + ON_FOLDERS
rng.shuffle(operations)
for number, operation in enumerate(operations):
    if number == len(operations) // 2:  # Half of them come before the device is used.
        torch.ones(1, device="cuda" if torch.cuda.is_available() else "cpu")
    apply(operation, Path("tree"), number)
seen = [
    (str(each), each.is_file() and each.read_bytes()) for each in sorted(Path("tree").rglob("*"))
]
print("digest", hashlib.sha256(repr(seen).encode()).hexdigest())

for folder in sys.argv[2:]:
    for number, operation in enumerate(operations):
        with contextlib.suppress(OSError, ValueError, sqlite3.Error):
            apply(operation, Path(folder), number)

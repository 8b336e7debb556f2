"""A private view of all files, in which writes go to the scratch folder.

In a user namespace, the kernel lays an overlay only over a folder with no mount beneath it. So the
view is assembled: a folder that has one is made anew, and each of its entries is covered in turn.
"""

import contextlib
import os
import re
import shutil
import stat
import tempfile
from pathlib import Path

from openreg_tools.fit.sandbox import linux
from openreg_tools.fit.sandbox.mirror import LARGEST_COPY
from openreg_tools.fit.sandbox.scratch import Scratch

# The kernel's own. Devices can be written on a read-only mount.
_SPECIAL = {Path("/proc"): False, Path("/sys"): True, Path("/dev"): True}  # Whether read-only.


def enter(scratch: Scratch) -> None:
    """For a process with one thread, which then executes the script."""
    working_folder = os.getcwd()
    is_privileged = _enter_namespace()
    linux.mount("none", "/", flags=linux.MS_REC | linux.MS_SLAVE)  # No mount gets out.
    view = _View(scratch, is_privileged)
    try:
        view.try_overlay()
    except OSError:  # The scratch folder may be on an overlay itself, as in a container.
        linux.mount("tmpfs", str(scratch.private), "tmpfs")
        scratch.files.mkdir()
        view.try_overlay()
    view.assemble()
    os.chroot(scratch.files)
    os.chdir(working_folder)


def suits(folder: str) -> bool:
    """A user namespace knows one user and one group, and can change no file of another's."""
    status = os.stat(folder)
    return os.geteuid() == 0 or (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())


def _enter_namespace() -> bool:
    """Returns whether the process has done without a user namespace."""
    with contextlib.suppress(PermissionError):
        linux.unshare(linux.CLONE_NEWNS)
        return True
    user, group = os.geteuid(), os.getegid()
    linux.unshare(linux.CLONE_NEWUSER | linux.CLONE_NEWNS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    return False


def _mount_points() -> set[Path]:
    def unescape(path: bytes) -> str:
        return os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), path))

    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    return {Path(unescape(line.split(b" ")[4])) for line in lines}


def _named_sockets() -> set[Path]:
    rows = (line.split(maxsplit=7) for line in Path("/proc/net/unix").read_bytes().splitlines())
    return {Path(os.fsdecode(row[-1])) for row in rows if row[-1].startswith(b"/")}


class _View:
    def __init__(self, scratch: Scratch, is_privileged: bool) -> None:
        self._scratch = scratch
        # Only a privileged mount can rename a folder, or a file without copying it.
        self._options = "redirect_dir=on,metacopy=on" if is_privileged else "userxattr"
        self._mounts = _mount_points()
        self._above_mounts = {parent for each in self._mounts for parent in each.parents}

    def try_overlay(self) -> None:
        """Some file systems let it be mounted, and then cannot record a folder's removal."""
        trial = Path(tempfile.mkdtemp(dir=self._scratch.private))
        (trial / "lower/old").mkdir(parents=True)
        (trial / "upper").mkdir()
        self._mount_overlay(trial / "lower", trial / "upper")
        (trial / "upper/old").rmdir()
        (trial / "upper/old").mkdir()

    def assemble(self) -> None:
        scratch = self._scratch
        # Made beforehand they are ours, though the real ones may belong to another user.
        for folder in (os.getcwd(), os.path.expanduser("~"), tempfile.gettempdir()):
            real = Path(folder).resolve()
            if real.is_dir() and not any(real.is_relative_to(each) for each in _SPECIAL):
                for each in (*reversed(real.parents), real):
                    self._make_folder(each)
        self._cover_entries(Path("/"))
        self._cover_shared_memory()
        self._bind(scratch.findings, read_only=False)
        if scratch.copy_of(scratch.private).is_dir():  # The layers must not be seen from inside.
            linux.mount("tmpfs", str(scratch.copy_of(scratch.private)), "tmpfs")
        for path in _named_sockets():  # A socket cannot be reached through an overlay.
            with contextlib.suppress(OSError):
                if path.is_socket():
                    self._bind(path.resolve(), read_only=True)

    def _cover_entries(self, folder: Path) -> None:
        # A folder that cannot be listed may still be passed through.
        known = (*self._mounts, *self._above_mounts, Path.cwd(), *Path.cwd().parents)
        names = {each.name for each in known if each.parent == folder and each != folder}
        with contextlib.suppress(OSError):
            names.update(os.listdir(folder))
        for name in names:
            self._cover(folder / name)

    def _cover(self, path: Path) -> None:
        try:
            status = path.lstat()
        except OSError:  # It has gone, or is not ours to see.
            return
        copy = self._scratch.copy_of(path)
        if stat.S_ISLNK(status.st_mode):
            copy.symlink_to(path.readlink())
        elif not stat.S_ISDIR(status.st_mode):
            is_small = stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_COPY
            if is_small and os.access(path, os.R_OK | os.W_OK):
                shutil.copy2(path, copy)
            else:
                copy.touch()
                self._bind(path, read_only=True)
        elif path in _SPECIAL:
            copy.mkdir()
            self._bind(path, read_only=_SPECIAL[path])
        elif path in self._above_mounts:
            self._make_folder(path)
            self._cover_entries(path)
        else:
            self._make_folder(path)
            try:
                self._mount_overlay(path, copy)
            except OSError:  # Not every file system can lie beneath one.
                self._bind(path, read_only=True)

    def _cover_shared_memory(self) -> None:
        shared = Path("/dev/shm")
        if shared.is_dir() and not shared.is_symlink():
            layers = Path(tempfile.mkdtemp(dir=self._scratch.private))
            linux.mount("tmpfs", str(layers), "tmpfs")  # So that it stays in memory.
            (layers / "upper").mkdir()
            try:
                self._mount_overlay(shared, layers / "upper")
            except OSError:
                (layers / "upper").chmod(0o1777)  # An empty one will do for sharing.
            target = str(self._scratch.copy_of(shared))
            linux.mount(str(layers / "upper"), target, flags=linux.MS_BIND)

    def _make_folder(self, real: Path) -> None:
        copy = self._scratch.copy_of(real)
        copy.mkdir(exist_ok=True)
        copy.chmod(stat.S_IMODE(real.stat().st_mode) | stat.S_IRWXU)

    def _mount_overlay(self, lower: Path, upper: Path) -> None:
        """Mounts it on `upper` itself."""
        is_in_view = upper.is_relative_to(self._scratch.files)
        work = tempfile.mkdtemp(dir=self._scratch.private if is_in_view else upper.parent)
        with contextlib.ExitStack() as opened:
            options = self._options
            for name, folder in (("lowerdir", lower), ("upperdir", upper), ("workdir", work)):
                descriptor = os.open(folder, os.O_PATH)  # Its number needs no escaping.
                opened.callback(os.close, descriptor)
                options += f",{name}=/proc/self/fd/{descriptor}"
            linux.mount("overlay", str(upper), "overlay", options=options)

    def _bind(self, path: Path, read_only: bool) -> None:
        target = str(self._scratch.copy_of(path))
        linux.mount(str(path), target, flags=linux.MS_BIND | linux.MS_REC)
        if read_only:
            linux.make_read_only(target)

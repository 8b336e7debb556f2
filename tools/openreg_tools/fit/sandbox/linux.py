"""System calls that Python lacks. Each raises `OSError`."""

import ctypes
import os
import platform
import struct
from collections.abc import Mapping

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000
PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: int | bytes | None) -> int:
    """`name` is the C function's. Every number is passed as a `long`."""
    result: int = getattr(_libc, name)(
        *(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    )
    if result < 0:
        error = ctypes.get_errno()
        raise OSError(error, f"{name}: {os.strerror(error)}")
    return result


def syscall(number: int, *arguments: int | bytes | None) -> int:
    return _call("syscall", number, *arguments)


def prctl(option: int, value: int, pointer: bytes | None = None) -> None:
    _call("prctl", option, value, pointer, 0, 0)


def unshare(flags: int) -> None:
    _call("unshare", flags)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    _call("mount", *map(os.fsencode, (source, target, kind)), flags, options.encode())


def make_read_only(mount_point: str) -> None:
    """With all the mounts beneath it."""
    mount_setattr, at_cwd, at_recursive, read_only = 442, -100, 0x8000, 1
    attributes = struct.pack("4Q", read_only, 0, 0, 0)
    syscall(mount_setattr, at_cwd, os.fsencode(mount_point), at_recursive, attributes, 32)


def answer_calls(numbers: Mapping[str, list[int]], error: int) -> None:
    """From now on these system calls do nothing and give `error`, where 0 is success.

    `numbers` has them by processor. It holds for child processes too, and cannot be undone.
    """
    if (machine := platform.machine()) not in numbers:
        raise OSError(f"the system calls of {machine} are not known")

    def step(code: int, operand: int, skips_if_false: int = 0) -> bytes:
        return struct.pack("HBBI", code, 0, skips_if_false, operand)

    load_number, if_equal, give = 0x20, 0x15, 0x06  # Classic BPF, as seccomp takes it.
    answer, allow = 0x0005_0000 | error, 0x7FFF_0000
    steps = [step(load_number, 0)]
    for number in numbers[machine]:
        steps += [step(if_equal, number, 1), step(give, answer)]
    steps.append(step(give, allow))
    code = ctypes.create_string_buffer(b"".join(steps))
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    prctl(PR_SET_SECCOMP, 2, struct.pack("HP", len(steps), ctypes.addressof(code)))

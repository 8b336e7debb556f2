"""Runs the real nvcc so that it writes PTX for one card, with line numbers, and no machine code.

Usage: nvcc.py NVCC ARCHITECTURE INCLUDE_FOLDER ARGUMENT...

It runs once for each source, so it imports only the standard library.
"""

import os
import sys
from collections.abc import Iterable, Iterator

# Each is followed by a value, after `=` or as the next argument.
_DROPPED_WITH_VALUE = {
    *("-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code"),
    *("-compress-mode", "--compress-mode", "-Xfatbin", "--fatbin-options"),
    *("-default-stream", "--default-stream", "-rdc", "--relocatable-device-code"),
    *("-O", "--optimize", "-t", "--threads"),
}
# `-O` is for the host's code, which does little but launch, and takes far longer to optimize.
_DROPPED = {
    *("-O0", "-O1", "-O2", "-O3", "-G", "--device-debug", "-dlto", "--dlink-time-opt"),
    *("-lineinfo", "--generate-line-info", "-no-compress", "--no-compress"),
}
# The argument after one of these is not an option of nvcc's, whatever it looks like.
_PASSING_ON = {
    *("-Xcompiler", "--compiler-options", "-Xptxas", "--ptxas-options", "-Xlinker", "-Xcudafe"),
    *("--linker-options", "-Xcicc", "-o"),
}
_RENAMED = {"-dc": "-c", "--device-c": "-c"}


def _kept(arguments: Iterable[str]) -> Iterator[str]:
    remaining = iter(arguments)
    for argument in remaining:
        option, equals, _ = argument.partition("=")
        if argument in _PASSING_ON:
            yield from (argument, next(remaining, ""))
        elif option in _DROPPED_WITH_VALUE:
            if not equals:
                next(remaining, None)
        elif argument not in _DROPPED:
            yield _RENAMED.get(argument, argument)


def command(nvcc: str, architecture: str, include: str, arguments: list[str]) -> list[str]:
    if "-dlink" in arguments or "--device-link" in arguments:
        # Each source is a whole program here, so there is nothing to link.
        return [nvcc, "-x", "c", "-c", os.devnull, "-o", arguments[arguments.index("-o") + 1]]
    target = f"compute_{architecture}"
    return [
        nvcc,
        *_kept(arguments),
        f"-gencode=arch={target},code={target}",
        "-lineinfo",
        "-Xfatbin=-compress=false",
        "-Wno-deprecated-gpu-targets",
        *("-I", include, "-isystem", os.path.join(include, "cccl")),
    ]


if __name__ == "__main__":
    os.execv(sys.argv[1], command(sys.argv[1], sys.argv[2], sys.argv[3], sys.argv[4:]))

"""What a kernel takes of a card: its registers, and how many of its programs run at once."""

import re
import subprocess
import tempfile
from typing import NamedTuple

import triton

from openreg._simulator.machine.occupancy import WARP_SIZE, warps_that_registers_allow

_MOST_THREADS = 1024


class Usage(NamedTuple):
    """Of one thread. The defaults are for a kernel that has no binary."""

    registers: int = 32
    spills: int = 0  # In words of local memory, as Triton counts them.


def read_usage(cubin: bytes) -> Usage:
    if not cubin:
        return Usage()
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        report = subprocess.check_output(command, text=True, close_fds=False)
    registers, stack = max(
        (int(registers), int(stack))
        for registers, stack in re.findall(r"REG:(\d+) STACK:(\d+)", report)
    )
    return Usage(registers, stack // 4)


def most_threads(usage: Usage) -> int:
    return min(_MOST_THREADS, WARP_SIZE * warps_that_registers_allow(usage.registers))

"""The least memory in which a script of `advised.py` runs: `least_memory.py SCRIPT LOW HIGH`."""

import bisect
import functools
import sys

import torch

from benchmarks import advised
from benchmarks.published import start_afresh

STEP = 10 << 20


def runs_in(script: advised.Script, size: int) -> bool:
    start_afresh()
    torch.cuda.set_per_process_memory_fraction(size / torch.cuda.mem_get_info()[1])
    try:
        advised.train(script, {})
    except torch.OutOfMemoryError:
        return False
    return True


if __name__ == "__main__":
    name, low, high = sys.argv[1:]
    sizes = range(int(low), int(high) + STEP, STEP)
    runs = functools.partial(runs_in, advised.SCRIPTS[name])
    print(sizes[bisect.bisect_left(sizes, True, key=runs)])

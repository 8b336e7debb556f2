"""The least memory in which a script of `advised.py` runs: `least_memory.py SCRIPT LOW HIGH`."""

import bisect
import functools
import sys
from unittest import mock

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
    # The reference computes no values. Transformers would take its positions for those of packed
    # sequences, and make a mask that the script does not have on a GPU.
    with mock.patch("transformers.masking_utils.find_packed_sequence_indices", return_value=None):
        print(sizes[bisect.bisect_left(sizes, True, key=runs)])

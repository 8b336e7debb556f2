"""What `openreg fit` works out for expandable segments, against torch's own allocator."""

import json
import random

from openreg_tools.fit import expandable

CAPACITY = 2 << 30
BALLAST = 20 << 30  # torch gives a segment little more addresses than the card has memory.
# It prints the reserved peak for each list of lifetimes, or null if memory runs out.
PROGRAM = f"""
import json, os, sys
os.environ["IDLE_CUDA_TOTAL_MEMORY"] = "{CAPACITY + BALLAST}"
os.environ["PYTORCH_ALLOC_CONF"] = "expandable_segments:True"
import torch

ballast = torch.empty({BALLAST}, dtype=torch.uint8, device="cuda")
streams = torch.cuda.Stream(), torch.cuda.Stream()

def peak(lifetimes):
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    live = []
    for start, end, size, stream in lifetimes:
        live = [each for each in live if each[0] > start]
        with torch.cuda.stream(streams[stream]):
            try:
                live.append((end, torch.empty(size, dtype=torch.uint8, device="cuda")))
            except torch.OutOfMemoryError:
                return None
    return torch.cuda.max_memory_reserved() - {BALLAST}

with open(sys.argv[1]) as file:
    print(json.dumps([peak(each) for each in json.load(file)]))
"""


def random_lifetimes(seed):
    draw = random.Random(seed)
    largest = 26 + seed % 6 / 2
    sizes = (int(2 ** draw.uniform(8, largest)) for _ in range(400))
    return [
        (start, start + draw.expovariate(1 / 40), size, int(draw.random() < 0.1))
        for start, size in enumerate(sizes)
    ]


def test_the_reserved_peak_is_torchs(on_reference, tmp_path):
    cases = [random_lifetimes(seed) for seed in range(60)]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    measured = json.loads(on_reference("t4", "-c", PROGRAM, tmp_path / "cases.json").stdout)
    worked_out = [expandable.replay(each, [CAPACITY])[0] for each in cases]
    assert [each if each <= CAPACITY else None for each in worked_out] == measured
    assert None in measured

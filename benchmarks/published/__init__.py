"""Programs whose memory others have measured on real GPUs, written again from their descriptions.

Run under `openreg fit`, each module prints a line of JSON for each figure.
"""

import gc
import json

import torch

MIB = 2**20


def start_afresh() -> None:
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def announce(program: str, size: object, published: float, ours: float) -> None:
    print(json.dumps({"program": program, "size": size, "published": published, "ours": ours}))

"""occl on device tensors against Gloo on CPU tensors, between two ranks on this machine."""

import os
import statistics
import tempfile
import time
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.multiprocessing.spawn import spawn

from benchmarks.speed import FEWEST_ROUNDS
from benchmarks.table import header, row
from benchmarks.workloads import Step

RANKS = 2
TARGET = 1.15


def all_reduce(device: str, group: Any) -> Step:
    tensor = torch.zeros(16 << 20, device=device)
    return lambda: dist.all_reduce(tensor, group=group)


def ddp_step(device: str, group: Any) -> Step:
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 4).to(device)
    model = nn.parallel.DistributedDataParallel(encoder, process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch = torch.randn(4, 32, 256, device=device)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step


def _seconds(step: Step, gloo: Any) -> float:
    dist.barrier(gloo)
    start = time.perf_counter()
    step()
    torch.accelerator.synchronize()
    return time.perf_counter() - start


def _measure(rank: int, store: str, budget: float) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("occl", f"file://{store}", world_size=RANKS, rank=rank)
    gloo: Any = dist.new_group(backend="gloo")
    for name, build in (("all-reduce of 64 MiB", all_reduce), ("DDP step", ddp_step)):
        steps = [build("cpu", gloo), build("openreg", None)]
        for step in steps * 3:
            _seconds(step, gloo)
        pairs: list[list[float]] = []
        deadline = time.perf_counter() + budget
        more = torch.tensor(True)
        while more:
            pairs.append([_seconds(step, gloo) for step in steps])
            more.fill_(len(pairs) < FEWEST_ROUNDS or time.perf_counter() < deadline)
            dist.broadcast(more, 0, gloo)
        if rank == 0:
            seconds = statistics.median(cpu for cpu, _ in pairs)
            ratio = statistics.median(device / cpu for cpu, device in pairs)
            row(name, f"{seconds * 1e3:.3g} ms", TARGET, f"{ratio:.2f}")
    dist.destroy_process_group()


def report(budget: float) -> None:
    header("occl's time over Gloo's on CPU tensors", "Gloo", "Target", f"{RANKS} ranks, 1 thread")
    with tempfile.TemporaryDirectory() as folder:
        spawn(_measure, (f"{folder}/store", budget), RANKS)

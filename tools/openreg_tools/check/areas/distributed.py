"""Collectives. Each check runs on every rank of a new default group, with that rank's device."""

import copy

import torch
import torch.distributed as dist

from openreg_tools.check.registry import check
from openreg_tools.check.testing import dtype_named, equal, second_device


def values_of(rank: int) -> torch.Tensor:
    """On the CPU. They differ between ranks, and neither rank has the largest everywhere."""
    return torch.tensor([[1.0, 4.0], [3.0, 2.0]]).roll(rank, 1) + 2 * rank * torch.eye(2)


def everyones_values() -> torch.Tensor:
    return torch.stack([values_of(rank) for rank in range(dist.get_world_size())])


@check(["SUM", "PRODUCT", "MIN", "MAX"], ["float32", "bfloat16", "int64"])
def all_reduce(device: torch.device, op: str, dtype: str) -> None:
    x = values_of(dist.get_rank()).to(device, dtype_named(dtype))
    dist.all_reduce(x, getattr(dist.ReduceOp, op))
    reduce = {"SUM": "sum", "PRODUCT": "prod", "MIN": "amin", "MAX": "amax"}[op]
    equal(x, getattr(everyones_values(), reduce)(0).to(x.dtype))


@check()
def reduce(device: torch.device) -> None:
    x = values_of(dist.get_rank()).to(device)
    dist.reduce(x, dst=0)
    if dist.get_rank() == 0:
        equal(x, everyones_values().sum(0))


@check()
def broadcast(device: torch.device) -> None:
    x, root = values_of(dist.get_rank()).to(device), dist.get_world_size() - 1
    dist.broadcast(x, root)
    equal(x, values_of(root))


@check(["list", "tensor", "object"])
def all_gather(device: torch.device, form: str) -> None:
    x = values_of(dist.get_rank()).to(device)
    parts = [torch.zeros_like(x) for _ in range(dist.get_world_size())]
    if form == "list":
        dist.all_gather(parts, x)
    elif form == "object":
        dist.all_gather_object(parts, x.cpu())
    else:
        dist.all_gather_into_tensor(whole := torch.cat(parts), x)
        parts = list(whole.chunk(len(parts)))
    equal(torch.stack(parts), everyones_values())


@check()
def reduce_scatter(device: torch.device) -> None:
    rank, size = dist.get_rank(), dist.get_world_size()
    part = torch.zeros(2 // size, 2).to(device)
    dist.reduce_scatter_tensor(part, values_of(rank).to(device))
    equal(part, everyones_values().sum(0).chunk(size)[rank])


@check()
def gather_and_scatter(device: torch.device) -> None:
    x = values_of(dist.get_rank()).to(device)
    is_root = dist.get_rank() == 0
    parts = [torch.zeros_like(x) for _ in range(dist.get_world_size())]
    dist.gather(x, parts if is_root else None, dst=0)
    dist.scatter(x, [-part for part in parts] if is_root else None, src=0)
    equal(x, -values_of(dist.get_rank()))


@check()
def all_to_all(device: torch.device) -> None:
    rank, size = dist.get_rank(), dist.get_world_size()
    result = torch.zeros(2, 2).to(device)
    dist.all_to_all_single(result, values_of(rank).to(device))
    equal(result, torch.cat([values_of(sender).chunk(size)[rank] for sender in range(size)]))


@check()
def send_and_recv(device: torch.device) -> None:
    second_device(device)
    x = values_of(dist.get_rank()).to(device)
    if dist.get_rank() == 0:
        dist.send(x, 1)
    else:
        dist.recv(x, 0)
    equal(x, values_of(0))


@check()
def wait_orders_the_current_stream_after_a_collective(device: torch.device) -> None:
    with torch.Stream(device):
        x = torch.full((2**20,), dist.get_rank() + 1.0).to(device)
        dist.all_reduce(x, async_op=True).wait()
        equal(x.clone().cpu().unique(), [sum(range(dist.get_world_size() + 1))])


@check()
def ddp_averages_the_gradients(device: torch.device) -> None:
    whole = torch.nn.Linear(2, 3)
    model = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(whole).to(device))
    for _ in range(2):  # DDP rebuilds its buckets after the first step.
        model(values_of(dist.get_rank()).to(device)).square().mean().backward()
        whole(everyones_values()).square().mean().backward()
    for actual, expected in zip(model.parameters(), whole.parameters(), strict=True):
        torch.testing.assert_close(actual.grad, expected.grad, check_device=False)


@check(quick=False)
def fsdp_shards_and_trains(device: torch.device) -> None:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import DTensor

    whole = torch.nn.Linear(2, 4)
    model = copy.deepcopy(whole).to(device)
    fully_shard(model, mesh=init_device_mesh(device.type, (dist.get_world_size(),)))
    model(values_of(dist.get_rank()).to(device)).square().mean().backward()
    whole(everyones_values()).square().mean().backward()
    for actual, expected in zip(model.parameters(), whole.parameters(), strict=True):
        assert isinstance(actual.grad, DTensor)
        torch.testing.assert_close(actual.grad.full_tensor().cpu(), expected.grad)

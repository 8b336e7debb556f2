"""Bad arguments, ranks that disagree, and ranks that stay away."""

from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.nn.parallel import DistributedDataParallel

import openreg

pytestmark = pytest.mark.needs("distributed")

SHORT = timedelta(milliseconds=1500)


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype, device="openreg")


def check_still_works(size):
    tensor = ones(2)
    dist.all_reduce(tensor)
    assert tensor.tolist() == [size, size]


def raises(*texts, error=RuntimeError):
    return pytest.raises(error, check=lambda raised: all(text in str(raised) for text in texts))


@pytest.mark.ranks(2)
def test_refuses_what_nccl_refuses(rank, size):
    peer, x, world = 1 - rank, ones(2), dist.group.WORLD
    freed = ones(2)
    freed.untyped_storage().resize_(0)
    elsewhere = x.to(f"openreg:{peer}")
    for error, text, call in [
        (RuntimeError, "No backend type", lambda: dist.all_reduce(torch.ones(2))),
        (ValueError, "must be on openreg", lambda: dist.all_gather([x, torch.ones(2)], x)),
        (ValueError, "must be contiguous", lambda: dist.all_reduce(ones(2, 3).t())),
        (ValueError, "must be contiguous", lambda: dist.broadcast(ones(4)[::2], 0)),
        (ValueError, "must be contiguous", lambda: dist.all_gather_into_tensor(ones(8)[::2], x)),
        (ValueError, "non-overlapping and dense", lambda: dist.isend(ones(4)[::2], peer)),
        (ValueError, "ReduceOp.BAND", lambda: dist.all_reduce(x.int(), ReduceOp.BAND)),
        (TypeError, "boolean", lambda: dist.all_reduce(x.bool(), ReduceOp.AVG)),
        (TypeError, "Short", lambda: dist.broadcast(x.short(), 0)),
        (TypeError, "one dtype", lambda: dist.all_gather_into_tensor(ones(4).half(), x)),
        (ValueError, "needs 4 elements", lambda: dist.all_gather_into_tensor(ones(5), x)),
        (ValueError, "needs 4 elements", lambda: dist.reduce_scatter_tensor(x, ones(3))),
        (ValueError, "each of the 2 ranks", lambda: dist.all_gather([x], x)),
        (ValueError, "invalid rank 2", lambda: dist.broadcast(x, group_src=2)),
        (ValueError, "one tensor", lambda: world.allreduce([x, x])),
        (ValueError, "to itself", lambda: world.send([x], rank, 0)),
        (RuntimeError, "same device", lambda: dist.all_gather([x, elsewhere], x)),
        (RuntimeError, "cannot split", lambda: dist.all_to_all_single(x, x, [3, -1], [1, 1])),
        (RuntimeError, "divide equally", lambda: dist.all_to_all_single(ones(3), ones(3))),
        (RuntimeError, "out of bounds", lambda: dist.all_reduce(freed)),
        (RuntimeError, "recvAnysource", lambda: dist.irecv(x)),
    ]:
        with raises(text, error=error):
            call()
    check_still_works(size)


@pytest.mark.ranks(2, 4)
def test_ranks_that_disagree_hear_what_each_called(rank, size):
    last = size - 1
    usual = "rank 0: all_reduce(float32[2, 3], op=SUM)"
    for text, call in {
        "broadcast(float32[2, 3], src=0)": lambda: dist.broadcast(ones(2, 3), 0),
        "all_reduce(float32[7], op=SUM)": lambda: dist.all_reduce(ones(7)),
        "all_reduce(float32[3, 2], op=SUM)": lambda: dist.all_reduce(ones(3, 2)),
        "all_reduce(int32[2, 3], op=SUM)": lambda: dist.all_reduce(ones(2, 3).int()),
        "all_reduce(float32[2, 3], op=MAX)": lambda: dist.all_reduce(ones(2, 3), ReduceOp.MAX),
        "barrier()": dist.barrier,
    }.items():
        tensor = ones(2, 3)
        with raises(usual, f"rank {last}: {text}", error=dist.DistBackendError):
            call() if rank == last else dist.all_reduce(tensor)
        assert tensor.tolist() == [[1] * 3] * 2
    with raises("rank 0 has 4 bytes for rank 1, which expects 8"):
        rows = [2 if (rank, r) == (1, 0) else 1 for r in range(size)]
        dist.all_to_all_single(ones(sum(rows)), ones(size), rows, [1] * size)
    check_still_works(size)


@pytest.mark.ranks(2, sanitize=False)
def test_shapes_may_differ_unless_a_rank_is_strict(rank, size):
    tensor = ones(2, 3) if rank == 0 else ones(6)
    dist.all_reduce(tensor)
    assert tensor.sum().item() == 12
    with raises("float32[2, 3]", "float32[6]"):
        if rank == 0:
            with openreg.sanitize():
                dist.all_reduce(tensor)
        else:
            dist.all_reduce(tensor)
            tensor.cpu()
    check_still_works(size)


@pytest.mark.ranks(2, sanitize=False)
def test_a_failure_reaches_whoever_would_read_the_result(rank, size):
    tensor, side = ones(2 + rank), torch.Stream()
    texts = ("float32[2]", "float32[3]")
    dist.all_reduce(tensor)
    with raises(*texts):
        tensor.cpu()

    dist.all_reduce(tensor, async_op=True)
    with raises(*texts):
        torch.accelerator.synchronize()

    (dist.send if rank == 0 else dist.recv)(tensor, 1 - rank)
    with raises("rank 0: send(float32[2], dst=1)", "rank 1: recv(float32[3], src=0)"):
        tensor.cpu()
    check_still_works(size)

    work = dist.all_reduce(tensor, async_op=True)
    with side, raises(*texts):
        work.wait()
        tensor.cpu()
    with raises(*texts, error=dist.DistBackendError):
        work.wait(timedelta(seconds=60))
    try:  # The calling stream has heard of it too, if it failed before anything waited.
        torch.accelerator.synchronize()
    except RuntimeError as error:
        assert texts[0] in str(error)


@pytest.mark.ranks(2, sanitize=False)
def test_debug_level_detail(rank, size):
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    try:
        group = dist.new_group()
        tensor = ones(2, 3) if rank == 0 else ones(3, 2)
        with raises("Rank 0 is running", "Rank 1 is running", "[2, 3]", "[3, 2]"):
            dist.all_reduce(tensor, group=group)
        with raises("rank 0: send(float32[2, 3], dst=1)", "rank 1: recv(float32[3, 2], src=0)"):
            (dist.send if rank == 0 else dist.recv)(tensor, 1 - rank, group)
            tensor.cpu()
        dist.all_reduce(tensor.view(6), group=group)
        assert tensor.sum().item() == 12
    finally:
        dist.set_debug_level(dist.DebugLevel.OFF)


def short_lived_group():
    """Its timeout is shortened only once every rank has joined it."""
    group = dist.new_group()
    group._get_backend(torch.device("openreg")).set_timeout(SHORT)
    dist.barrier()
    return group


@pytest.mark.ranks(4)
def test_a_missing_rank_is_named(rank, size):
    group = short_lived_group()
    if rank != 2:
        with pytest.raises(dist.DistBackendError, match=r"all_reduce.*ranks? (\d, )*2\b"):
            dist.all_reduce(ones(2), group=group)
        with raises("can no longer be used", error=dist.DistBackendError):
            dist.barrier(group)
    dist.barrier()
    if rank == 2:
        with raises("lost the connection to ranks 0, 1, 3"):
            dist.all_reduce(ones(2), group=group)
    check_still_works(size)


@pytest.mark.ranks(2, sanitize=False)
def test_ddp_fails_before_its_gradients_can_be_read(rank, size):
    group = dist.new_group()
    model = DistributedDataParallel(torch.nn.Linear(2, 2).to("openreg"), process_group=group)
    dist.barrier()
    if rank == 0:
        group._get_backend(torch.device("openreg")).set_timeout(SHORT)
        with raises("rank 1 did not make the matching call within 1500 ms"):
            model(ones(2)).sum().backward()
            model.module.weight.grad.cpu()
    dist.barrier()


@pytest.mark.ranks(2, sanitize=False)
def test_abort_ends_a_pending_call(rank, size):
    group = dist.new_group()
    if rank == 0:
        tensor = ones(2)
        dist.recv(tensor, 1, group)
        group.abort()
        with raises("It was aborted"):
            tensor.cpu()
    dist.barrier()

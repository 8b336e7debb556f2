"""NCCL's stream rules, and what the sanitizer makes of breaking them."""

from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import openreg
from openreg._simulator.sanitizer.sanitizer import take_findings
from openreg._testing import hold

pytestmark = pytest.mark.needs("distributed")

DEVICE = "openreg"


@pytest.mark.ranks(2, sanitize=False)
@pytest.mark.parametrize("async_op", [False, True])
def test_runs_after_the_current_stream_without_blocking_the_host(rank, size, async_op):
    tensor, side = torch.zeros(4, device=DEVICE), torch.Stream()
    ones = torch.ones_like(tensor)
    torch.accelerator.synchronize()
    with side, hold(side):
        tensor.copy_(ones)
        if work := dist.all_reduce(tensor, async_op=async_op):
            assert not work.is_completed()
            work.wait()
    with side:
        assert tensor.tolist() == [2] * 4


@pytest.mark.ranks(2, sanitize=False)
@pytest.mark.parametrize("through_future", [False, True])
def test_only_waiting_orders_the_current_stream(rank, size, through_future):
    host = dist.new_group(backend="gloo")
    tensor, stream = torch.ones(4, device=DEVICE), torch.accelerator.current_stream()
    if rank == 0:  # Its collective stays pending, since rank 1 joins only after the barrier.
        work = dist.all_reduce(tensor, async_op=True)
        assert stream.query()
        work.get_future().wait() if through_future else work.wait()
        assert not stream.query()
        assert not work.is_completed()
        with pytest.raises(dist.DistBackendError, match="timed out"):
            work.wait(timedelta(milliseconds=10))
        dist.barrier(host)
        work.wait(timedelta(seconds=60))
        assert work.is_completed()
    else:
        dist.barrier(host)
        dist.all_reduce(tensor)
    assert tensor.tolist() == [2] * 4


@pytest.mark.ranks(2)
def test_future_callbacks_see_the_result(rank, size):
    future = dist.all_reduce(torch.ones(2, device=DEVICE), async_op=True).get_future()
    assert future.then(lambda done: done.value()[0] * 3).wait().tolist() == [6, 6]


@pytest.mark.ranks(2)
def test_a_dropped_tensor_keeps_its_memory_until_the_call_ends(rank, size):
    host = dist.new_group(backend="gloo")
    if rank == 0:
        dist.isend(torch.full((4,), 7.0, device=DEVICE), 1)
        torch.zeros(4, device=DEVICE)
        dist.barrier(host)
    else:
        dist.barrier(host)
        tensor = torch.empty(4, device=DEVICE)
        dist.recv(tensor, 0)
        assert tensor.tolist() == [7] * 4


@pytest.mark.ranks(2)
def test_collectives_leak_nothing(rank, size):
    with openreg.no_leaks():
        output = torch.empty(size, 3, device=DEVICE)
        dist.all_gather_into_tensor(output, torch.ones(3, device=DEVICE), async_op=True).wait()
        del output


@pytest.mark.ranks(2)
def test_sanitizer_reports_a_touch_before_the_wait(rank, size):
    source, output = torch.ones(3, device=DEVICE), torch.zeros(size, 3, device=DEVICE)
    for touch in (output.sum, output.cpu, source.zero_):
        work = dist.all_gather_into_tensor(output, source, async_op=True)
        source.sum()  # Reading an input is harmless.
        with pytest.raises(openreg.HazardError, match=r"wait\(\) on the Work of occl::all_gather"):
            touch()
        work.wait()
        touch()
    assert [finding.kind for finding in take_findings()] == ["stream-race"] * 3


@pytest.mark.ranks(2)
def test_sanitizer_reports_a_wait_on_the_wrong_stream(rank, size):
    tensor = torch.ones(3, device=DEVICE)
    work = dist.isend(tensor, 1) if rank == 0 else dist.irecv(tensor, 0)
    with torch.Stream():
        work.wait()
    with pytest.raises(openreg.HazardError, match="occl::send" if rank == 0 else "occl::recv"):
        tensor.zero_()
    work.wait()
    assert len(take_findings()) == 1


@pytest.mark.ranks(2)
def test_sanitizer_reports_a_reduction_of_unwritten_memory(rank, size):
    with pytest.raises(openreg.HazardError, match="uninitialized-read"):
        dist.all_reduce(torch.empty(3, device=DEVICE))
    assert len(take_findings()) == 1


@pytest.mark.needs("profiler")
@pytest.mark.ranks(2, sanitize=False)
def test_the_profiler_shows_a_collective(rank, size):
    tensor = torch.ones(2, device=DEVICE)
    with torch.profiler.profile() as profile:
        dist.all_reduce(tensor)
        torch.accelerator.synchronize()
    assert any("occl::all_reduce" in event.name for event in profile.events())

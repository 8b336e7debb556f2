"""Graphs with compiled kernels, collectives and the profiler."""

import pytest
import torch
import torch.distributed as dist
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

DEVICE = "openreg"


@pytest.fixture
def forget_compiled_code():
    yield
    torch.compiler.reset()


def chain(x, y):
    return (x * 2 + y).relu().sin()


@pytest.mark.needs("inductor")
@pytest.mark.usefixtures("forget_compiled_code")
def test_a_graph_replays_a_kernel():
    x, y = torch.zeros(2, 8, device="openreg")
    compiled, graph = torch.compile(chain), torch.openreg.Graph()
    compiled(x, y)
    with torch.openreg.graph(graph):
        result = compiled(x, y)
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
        torch.testing.assert_close(result.cpu(), torch.full((8,), 2.0 * value).sin())


@pytest.mark.needs("distributed")
@pytest.mark.ranks(2, sanitize=False)
def test_a_graph_cannot_capture_a_collective(rank, size):
    tensor = torch.ones(2, device=DEVICE)
    graph = torch.openreg.graph(torch.openreg.Graph())
    with pytest.raises(RuntimeError, match="occl::all_reduce"), graph:
        dist.all_reduce(tensor)
    dist.all_reduce(tensor)
    assert tensor.tolist() == [2, 2]


@pytest.mark.needs("profiler", "kernels")
@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
def test_a_replay_shows_its_kernels_and_a_capture_none():
    x, graph = torch.ones(4, 4, device=DEVICE), torch.openreg.Graph()
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.PrivateUse1]) as profiler:
        with torch.openreg.graph(graph):
            (x @ x).cumsum(0)
        graph.replay()
    (replay,) = (event for event in profiler.events() if event.name == "openreg::replay")
    names = ["kernel: aten::mm", "fallback: aten::cumsum"]
    assert [kernel.name for kernel in replay.kernels] == names
    on_device = [
        event for event in profiler.events() if event.device_type == DeviceType.PrivateUse1
    ]
    assert [event.name for event in on_device if not event.is_user_annotation] == names

"""What CUDA forbids and allows around a capture, beyond waiting."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from openreg._testing import hold

DEVICE = "openreg"


def pin_new_memory(_event):
    torch._C._accelerator_emptyHostCache()
    torch.empty(3 << 20, dtype=torch.uint8, pin_memory=True)


@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
@pytest.mark.parametrize("call", [torch.openreg.Event.query, pin_new_memory])
def test_only_a_global_capture_restricts_other_threads(call, mode):
    event = torch.openreg.current_stream().record_event()
    x = torch.ones(1, device=DEVICE)
    refused = pytest.raises(RuntimeError, match="not permitted when stream is capturing")
    with (
        refused if mode == "global" else contextlib.nullcontext(),
        torch.openreg.graph(torch.openreg.Graph(), capture_error_mode=mode),
        ThreadPoolExecutor(1) as other,
    ):
        x.add_(1)
        other.submit(call, event).result()


@pytest.mark.parametrize("make", [torch.Generator.clone_state, lambda _: torch.Generator(DEVICE)])
def test_a_capture_cannot_make_a_generator(make):
    generator = torch.Generator(DEVICE)
    make(generator)
    with (
        pytest.raises(RuntimeError, match="a generator"),
        torch.openreg.graph(torch.openreg.Graph()),
    ):
        make(generator)


def test_a_capture_may_set_the_seed_that_it_has():
    torch.manual_seed(5)
    graph = torch.openreg.Graph()
    with torch.openreg.graph(graph):
        torch.manual_seed(5)
        x = torch.rand(3, device=DEVICE)
    graph.replay()
    assert torch.equal(x.cpu(), torch.rand(3))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_recomputes_with_each_replays_mask(reentrant):
    x = torch.ones(64, device=DEVICE, requires_grad=True)
    graph = torch.openreg.Graph()
    with torch.openreg.graph(graph):
        y = checkpoint(torch.nn.functional.dropout, x, use_reentrant=reentrant)
        y.sum().backward()
    masks = set()
    for _ in range(3):
        graph.replay()
        assert torch.equal(x.grad, y)
        masks.add(tuple(y.tolist()))
    assert len(masks) == 3


@pytest.mark.parametrize(("records", "blocks"), [(False, 1), (True, 4)])
def test_a_block_that_another_stream_uses_is_not_reused_in_the_capture(records, blocks):
    side, addresses = torch.openreg.Stream(), set()
    with torch.openreg.graph(torch.openreg.Graph()):
        for _ in range(4):
            x = torch.ones(8, device=DEVICE)
            addresses.add(x.data_ptr())
            if records:
                x.record_stream(side)
            del x
    assert len(addresses) == blocks


def test_a_replay_can_check_that_its_inputs_live():
    x, graph = torch.ones(2, device=DEVICE), torch.openreg.Graph()
    with torch.openreg.graph(graph, check_input_liveness=True):
        y = (x + 1).mul(2)
    graph.replay()
    assert y.tolist() == [4, 4]
    del x
    with pytest.raises(RuntimeError, match="dead tensor"):
        graph.replay()


@pytest.mark.parametrize("external", [False, True])
def test_only_an_external_event_is_recorded_by_a_replay(external):
    start, end = (torch.openreg.Event(enable_timing=True, external=external) for _ in range(2))
    graph, x = torch.openreg.Graph(), torch.ones(4, device=DEVICE)
    with torch.openreg.graph(graph):
        start.record()
        x.add_(1)
        end.record()
    graph.replay()
    torch.openreg.synchronize()
    with contextlib.nullcontext() if external else pytest.raises((RuntimeError, ValueError)):
        assert start.elapsed_time(end) > 0


def test_a_replay_waits_for_an_external_event():
    side, ready = torch.openreg.Stream(), torch.openreg.Event(external=True)
    graph, x = torch.openreg.Graph(), torch.zeros(4, device=DEVICE)
    with torch.openreg.graph(graph):
        ready.wait()
        y = x * 2
    torch.openreg.synchronize()
    with ThreadPoolExecutor(1) as other:
        with hold(side), torch.openreg.stream(side):
            x.fill_(3)
            ready.record()
            replayed = other.submit(graph.replay)
            assert not replayed.done()
        replayed.result()
    assert y.tolist() == [6] * 4


def test_a_capture_takes_the_default_capture_stream(monkeypatch):
    stream, x = torch.openreg.Stream(), torch.ones(1, device=DEVICE)
    monkeypatch.setattr(torch.openreg.graph, "default_capture_stream", stream)
    with torch.openreg.graph(torch.openreg.Graph()):
        x.add_(1)
        assert torch.openreg.current_stream() == stream

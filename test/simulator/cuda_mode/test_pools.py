"""Memory pools, and the graphs of `mode="reduce-overhead"`."""

import threading

import pytest
import torch
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("cuda_mode")
OVERWRITTEN = "overwritten by a subsequent run"


@pytest.mark.needs("memory_history")
def test_a_pool_takes_this_threads_allocations_and_keeps_them_while_it_lives():
    pool, others = torch.cuda.MemPool(), []
    with torch.cuda.use_mem_pool(pool):
        assert pool.use_count() == 2
        x = torch.empty(8, device="cuda")
        thread = threading.Thread(target=lambda: others.append(torch.empty(8, device="cuda")))
        thread.start()
        thread.join()
    others.append(torch.empty(8, device="cuda"))
    (segment,) = pool.snapshot()
    assert (segment["address"], segment["allocated_size"]) == (x.data_ptr(), 512)
    del x
    torch.cuda.empty_cache()
    reserved = torch.cuda.memory_reserved()
    del pool
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == reserved - segment["total_size"]


def test_a_memory_fraction_must_be_a_float():
    with pytest.raises(TypeError, match="must be `float`"):
        torch.cuda.set_per_process_memory_fraction(1)
    torch.cuda.set_per_process_memory_fraction(1.0)


def test_memory_can_be_allocated_by_address():
    before = torch.cuda.memory_allocated()
    address = torch.cuda.caching_allocator_alloc(1024)
    assert torch.cuda.memory_allocated() == before + 1024
    torch.cuda.caching_allocator_delete(address)
    assert torch.cuda.memory_allocated() == before
    with pytest.raises(RuntimeError, match="invalid device pointer"):
        torch.cuda.caching_allocator_delete(address)


@pytest.mark.needs("graph", "inductor")
def test_a_compiled_graphs_output_lasts_until_the_next_step(monkeypatch):
    replays = []
    replay = torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))
    layer = torch.nn.Linear(3, 3).cuda()
    compiled = torch.compile(lambda x: layer(x).sin(), mode="reduce-overhead")
    inputs = torch.randn(3, 2, 3).cuda().unbind()
    with torch.no_grad():
        results = [(y := compiled(x.clone()), y.clone()) for x in inputs]
    assert len(replays) == 2
    for x, (_, kept) in zip(inputs, results, strict=True):
        assert_close(kept, layer(x).sin())
    assert_close(*results[-1])
    for output, _ in results[:-1]:
        with pytest.raises(RuntimeError, match=OVERWRITTEN):
            output + 1

    # Outputs that a backward still needs are left alone.
    first, second = compiled(inputs[0].clone()), compiled(inputs[1].clone())
    (first + second).sum().backward()
    expected = torch.autograd.grad(layer(torch.cat(inputs[:2])).sin().sum(), layer.weight)
    assert_close(layer.weight.grad, *expected)
    compiled(inputs[2].clone())
    with pytest.raises(RuntimeError, match=OVERWRITTEN):
        first.cpu()

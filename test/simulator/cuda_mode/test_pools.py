"""Memory pools, the allocator's other controls, and the graphs of `mode="reduce-overhead"`."""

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


def test_a_raw_allocation_belongs_to_the_stream_whose_handle_it_is_given():
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        assert torch._C._cuda_getCurrentRawStream(0) == side.cuda_stream
    address = torch.cuda.caching_allocator_alloc(3 << 20, stream=side)
    torch.cuda.caching_allocator_delete(address)
    with torch.cuda.stream(side):
        assert torch.empty(3 << 20, dtype=torch.uint8, device="cuda").data_ptr() == address


def test_the_statistics_have_each_private_pools_reserved_bytes():
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        torch.empty(8, device="cuda")
    flat = torch.cuda.memory_stats()
    prefix = "reserved_bytes_by_private_pools.{}_{}".format(*pool.id)
    assert flat[f"{prefix}.all.current"] == flat[f"{prefix}.small_pool.peak"] == 2 << 20
    assert flat[f"{prefix}.large_pool.allocated"] == flat["num_oom_rejections"] == 0
    torch.cuda.reset_accumulated_memory_stats()
    nested = torch.cuda.memory_stats_as_nested_dict()
    expected = {"current": 2 << 20, "peak": 2 << 20, "allocated": 0, "freed": 0}
    assert nested["reserved_bytes_by_private_pools"][pool.id]["all"] == expected
    assert nested["allocated_bytes"]["all"]["current"] == torch.cuda.memory_allocated()


@pytest.mark.parametrize("size", [512, 3 << 20])
def test_a_checkpoint_brings_a_pools_blocks_back(size):
    pool, before = torch.cuda.MemPool(), torch.cuda.memory_allocated()
    with torch.cuda.use_mem_pool(pool):
        kept = [torch.empty(size, dtype=torch.uint8, device="cuda") for _ in range(9)][2::3]
    addresses = {tensor.data_ptr() for tensor in kept}
    state = torch._C._cuda_getCheckpointState(0, pool.id)
    heir = torch._C._construct_storage_from_data_pointer(kept[1].data_ptr(), kept[1].device, size)
    lost = kept[2].data_ptr()
    del kept[1:]
    with torch.cuda.use_mem_pool(pool):
        later = torch.empty(size * 2, dtype=torch.uint8, device="cuda").untyped_storage()

    with pytest.raises(RuntimeError, match="must be passed as stale"):
        torch._C._cuda_setCheckpointPoolState(0, state, [], [])
    assert not torch._C._cuda_checkPoolLiveAllocations(0, pool.id, addresses)
    torch._C._cuda_setCheckpointPoolState(0, state, [later._cdata], [heir._cdata])
    del later
    assert torch._C._cuda_checkPoolLiveAllocations(0, pool.id, addresses)
    del kept, heir
    assert torch._C._cuda_checkPoolLiveAllocations(0, pool.id, {lost})
    torch.cuda.caching_allocator_delete(lost)
    assert torch.cuda.memory_allocated() == before


def test_a_pool_in_use_cannot_be_released():
    pool = (0, 2**40)
    torch._C._cuda_beginAllocateCurrentThreadToPool(0, pool)
    with pytest.raises(RuntimeError, match="while allocations are going to it"):
        torch._C._cuda_releasePool(0, pool)
    torch._C._cuda_endAllocateToPool(0, pool)
    torch._C._cuda_releasePool(0, pool)
    for call in (torch._C._cuda_endAllocateToPool, torch._C._cuda_releasePool):
        with pytest.raises(RuntimeError, match="pool"):
            call(0, pool)


def test_an_observer_hears_of_running_out_of_memory_and_may_use_the_allocator():
    heard = []
    torch._C._cuda_attach_out_of_memory_observer(
        lambda *facts: heard.append((*facts, torch.cuda.memory_allocated(1)))
    )
    torch.empty(8, device="cuda:1")
    torch.cuda.empty_cache()
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(2**50, dtype=torch.uint8, device="cuda:1")
    free, total = torch.cuda.mem_get_info(1)
    assert heard == [(1, 2**50, total, free, torch.cuda.memory_allocated(1))]


def test_pinned_memory_has_statistics():
    torch._C._host_emptyCache()
    torch.cuda.reset_accumulated_host_memory_stats()
    before = torch.cuda.host_memory_stats()["active_bytes.current"]
    _pinned = torch.empty(3 << 20, dtype=torch.uint8, pin_memory=True)
    stats = torch.cuda.host_memory_stats()
    assert stats["active_bytes.current"] == before + (4 << 20)
    assert stats["host_alloc_time.count"] == 1


@pytest.mark.parametrize(("memory", "fits"), [("30MiB", False), ("42MiB", True), ("16MiB", True)])
def test_a_request_needs_room_for_a_whole_segment_unless_the_device_is_smaller(
    run_as_cuda, memory, fits
):
    code = """
        free = torch.cuda.mem_get_info()[0]
        filler = torch.empty(20 << 20 if free > 20 << 20 else 0, dtype=torch.uint8, device="cuda")
        try:
            torch.empty(2 << 20, dtype=torch.uint8, device="cuda")
        except torch.OutOfMemoryError:
            assert not FITS
        else:
            assert FITS
    """
    run_as_cuda(code.replace("FITS", str(fits)), env={"OPENREG_MEMORY": memory})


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

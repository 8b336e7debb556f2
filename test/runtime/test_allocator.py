import gc

import pytest
import torch

from openreg._testing import hold

MiB = 2**20


def allocate(size, device="openreg"):
    return torch.empty(size, dtype=torch.uint8, device=device)


@pytest.fixture(autouse=True)
def clean_cache():
    """No garbage from another test can be freed in the middle of this one."""
    gc.collect()
    torch.openreg.empty_cache()


@pytest.mark.parametrize(("size", "rounded"), [(0, 0), (1, 512), (513, 1024), (3 * MiB, 3 * MiB)])
def test_allocated_bytes_are_rounded_as_cudas_are(size, rounded):
    before = [torch.openreg.memory_allocated(index) for index in range(2)]
    tensor = allocate(size, "openreg:1")
    assert torch.openreg.memory_allocated(0) == before[0]
    assert torch.openreg.memory_allocated(1) == before[1] + rounded
    assert torch.accelerator.memory_allocated(1) == before[1] + rounded
    del tensor
    assert torch.openreg.memory_allocated(1) == before[1]


def test_freed_memory_is_cached_until_the_cache_is_emptied():
    reserved, (free, _) = torch.openreg.memory_reserved(), torch.openreg.mem_get_info()
    address = allocate(64 * MiB).data_ptr()
    assert torch.openreg.memory_reserved() == reserved + 64 * MiB
    assert torch.openreg.mem_get_info()[0] == free - 64 * MiB
    assert allocate(64 * MiB).data_ptr() == address

    torch.openreg.empty_cache()
    assert torch.openreg.memory_reserved() == reserved
    assert torch.openreg.mem_get_info()[0] == free


def test_peaks_last_until_they_are_reset():
    torch.openreg.reset_peak_memory_stats()
    allocated, reserved = torch.openreg.memory_allocated(), torch.openreg.memory_reserved()
    allocate(64 * MiB)
    torch.openreg.empty_cache()
    assert torch.openreg.max_memory_allocated() == allocated + 64 * MiB
    assert torch.openreg.max_memory_reserved() == reserved + 64 * MiB

    torch.openreg.reset_peak_memory_stats()
    assert torch.openreg.max_memory_allocated() == allocated
    assert torch.openreg.max_memory_reserved() == reserved


def test_totals_count_from_their_reset():
    torch.openreg.reset_accumulated_memory_stats()
    for size in (10, 20, 2 * MiB):
        allocate(size)
    stats = torch.openreg.memory_stats()
    assert stats["allocation.small_pool.allocated"] == 2
    assert stats["allocation.large_pool.allocated"] == 1
    assert stats["allocation.all.freed"] == 3
    assert stats["requested_bytes.all.allocated"] == 30 + 2 * MiB


def test_small_tensors_share_segments():
    reserved = torch.openreg.memory_reserved()
    tensors = [allocate(4) for _ in range(100_000)]
    assert len({tensor.data_ptr() for tensor in tensors}) == 100_000
    assert torch.openreg.memory_reserved() - reserved <= 50 * MiB


@pytest.mark.needs("memory_history")
def test_any_order_of_calls_gets_the_best_fit_and_true_statistics(run_python):
    run_python(
        """
        import itertools, random, torch, openreg

        ages = {}

        def free_blocks(kind):
            found = []
            for segment in torch.openreg.memory_snapshot():
                age = ages.setdefault(segment["address"], len(ages))
                blocks = segment["blocks"] if segment["segment_type"] == kind else []
                free = [block["state"] == "inactive" for block in blocks]
                assert not any(a and b for a, b in itertools.pairwise(free))
                for block in itertools.compress(blocks, free):
                    found.append((block["size"], age, block["address"], len(blocks) > 1))
            return found

        random.seed(0)
        for kind, unit in [("small", 2**16), ("large", 2**20 + 512)]:
            live = []
            for step in range(1500):
                if live and random.random() < (0.4 if step < 1000 else 0.8):
                    del live[random.randrange(len(live))]
                else:
                    size = unit * random.randint(1, 12)
                    fits = [block for block in free_blocks(kind) if block[0] >= size]
                    live.append(torch.empty(size, dtype=torch.uint8, device="openreg"))
                    assert not fits or live[-1].data_ptr() == min(fits)[2]
                fragments = [size for size, *_, shares in free_blocks(kind) if shares]
                stats = torch.openreg.memory_stats()
                assert stats[f"inactive_split.{kind}_pool.current"] == len(fragments)
                assert stats[f"inactive_split_bytes.{kind}_pool.current"] == sum(fragments)
            live.clear()
        torch.openreg.empty_cache()
        assert torch.openreg.memory_reserved() == 0
        """
    )


def test_a_block_is_reused_only_on_its_own_stream():
    with torch.openreg.Stream() as side:
        address = allocate(64 * MiB).data_ptr()
    assert allocate(64 * MiB).data_ptr() != address
    with side:
        assert allocate(64 * MiB).data_ptr() == address


def test_record_stream_delays_reuse_until_that_stream_is_done():
    source = torch.full((16 * MiB,), 7, dtype=torch.uint8, device="openreg")
    result, address = allocate(16 * MiB), source.data_ptr()
    side = torch.openreg.Stream()
    side.wait_stream(torch.openreg.current_stream())
    with hold(side):
        with side:
            result.copy_(source)
        source.record_stream(side)
        del source
        newcomer = allocate(16 * MiB).zero_()
        assert newcomer.data_ptr() != address
    side.synchronize()
    assert result.eq(7).all()
    assert allocate(16 * MiB).data_ptr() == address


@pytest.mark.parametrize("size", [2**50, 2**62, 2**63 - 1])
def test_an_absurd_allocation_runs_out_of_memory(size):
    tensor = torch.arange(4, dtype=torch.uint8, device="openreg")
    with pytest.raises(torch.OutOfMemoryError, match=r" out of memory\."):
        allocate(size)
    with pytest.raises(torch.OutOfMemoryError):
        tensor.untyped_storage().resize_(size)
    assert (tensor + 1).tolist() == [1, 2, 3, 4]


def test_a_memory_fraction_caps_the_cache():
    fraction = (torch.openreg.memory_reserved() + 48 * MiB) / torch.openreg.mem_get_info()[1]
    torch.openreg.set_per_process_memory_fraction(fraction)
    try:
        assert torch.openreg.get_per_process_memory_fraction() == fraction
        allocate(32 * MiB)
        with pytest.raises(torch.OutOfMemoryError, match="this process is allowed"):
            allocate(64 * MiB)
    finally:
        torch.openreg.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("fraction", [-0.1, 1.5, float("nan")])
def test_a_memory_fraction_lies_between_0_and_1(fraction):
    with pytest.raises(ValueError, match="Invalid fraction"):
        torch.openreg.set_per_process_memory_fraction(fraction)


@pytest.mark.parametrize("mode", ["allow", "copy"])
def test_a_full_device_raises_and_recovers(run_python, mode):
    run_python(
        r"""
        import pytest, torch, openreg
        floats = 2**18  # In a MiB.
        kept = torch.full((40 * floats,), 3.0, device="openreg")
        for too_much in (torch.empty_like, torch.clone, torch.cosh, torch.neg):
            with pytest.raises(torch.OutOfMemoryError, match=r" out of memory\."):
                too_much(kept)
        assert torch.openreg.memory_stats()["num_ooms"] >= 4
        assert torch.openreg.memory_allocated() == 40 * 2**20
        assert kept.to("openreg:1").cpu().eq(3).all()

        del kept  # Cached now, so the next allocation fits only if it empties the cache.
        assert torch.ones(60 * floats, device="openreg")[-1].item() == 1
        """,
        env={"OPENREG_MEMORY": "64MiB", "OPENREG_FALLBACK": mode},
    )


@pytest.fixture
def configure():
    yield torch._C._accelerator_setAllocatorSettings
    torch._C._accelerator_setAllocatorSettings("")


@pytest.mark.parametrize(("size", "rounded"), [(1200, 1536), (4097, 5120), (33 * MiB, 40 * MiB)])
def test_sizes_can_be_rounded_to_divisions_of_a_power_of_two(configure, size, rounded):
    configure("roundup_power2_divisions:4")
    before = torch.openreg.memory_allocated()
    _tensor = allocate(size)
    assert torch.openreg.memory_allocated() == before + rounded


def test_a_block_past_the_split_limit_stays_whole(configure):
    assert torch.openreg.memory_stats().get("max_split_size", -1) == -1
    configure("max_split_size_mb:40")
    address, before = allocate(64 * MiB).data_ptr(), torch.openreg.memory_allocated()
    assert torch.openreg.memory_stats()["max_split_size"] == 40 * MiB
    assert allocate(12 * MiB).data_ptr() != address
    assert allocate(42 * MiB).data_ptr() != address
    near = allocate(62 * MiB)
    assert near.data_ptr() == address
    assert torch.openreg.memory_allocated() == before + 64 * MiB


@pytest.mark.parametrize("name", ["PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"])
def test_the_settings_come_from_the_environment(run_python, name):
    code = """
        import torch
        x = torch.empty(2**21, dtype=torch.uint8, device="openreg")
        assert torch.openreg.memory_reserved() == 32 * 2**20
    """
    run_python(code, env={name: "large_segment_size_mb: 32, expandable_segments:False"})


def test_the_memory_fraction_comes_from_the_environment(run_python):
    code = """
        import pytest, torch, openreg
        assert torch.openreg.get_per_process_memory_fraction() == 0.25
        torch.empty(10 << 20, dtype=torch.uint8, device="openreg")
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(20 << 20, dtype=torch.uint8, device="openreg")
    """
    setting = "max_split_size_mb:64, per_process_memory_fraction: 0.25"
    run_python(code, env={"PYTORCH_CUDA_ALLOC_CONF": setting, "OPENREG_MEMORY": "64MiB"})


def test_of_equal_blocks_the_older_segments_is_taken():
    with torch.openreg.stream(torch.openreg.Stream()):
        first, second = allocate(32 * MiB), allocate(32 * MiB)
        del first
        torch.openreg.empty_cache()  # The next segment may now get the lower address.
        third = allocate(32 * MiB)
        older = second.data_ptr()
        del second, third
        assert allocate(32 * MiB).data_ptr() == older

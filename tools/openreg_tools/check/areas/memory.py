"""The allocators of device memory and of pinned memory."""

import gc
import itertools

import torch

from openreg_tools.check.registry import check
from openreg_tools.check.testing import MiB, equal, last_device, raises


def allocate(size: int, device: torch.device) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device=device)


def release_everything() -> None:
    """No garbage from an earlier check can be freed in the middle of this one."""
    gc.collect()
    torch.accelerator.synchronize()
    torch.accelerator.empty_cache()


@check()
def live_tensors_do_not_overlap(device: torch.device) -> None:
    tensors = []
    for step, size in enumerate([1, 511, 512, 513, 70_000, MiB, 3 * MiB + 1] * 6):
        tensors.append(allocate(size, device))
        if step % 3 == 2:
            del tensors[step % len(tensors)]
    spans = sorted((tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes) for tensor in tensors)
    for (_, end), (start, _) in itertools.pairwise(spans):
        assert end <= start, f"Two live tensors share {end - start} bytes"


@check()
def allocated_bytes_follow_the_tensors(device: torch.device) -> None:
    last = last_device(device)
    allocate(1, last)
    release_everything()
    before = torch.accelerator.memory_allocated(last)
    tensor = allocate(3 * MiB, last)
    grown = torch.accelerator.memory_allocated(last) - before
    assert 3 * MiB <= grown <= 6 * MiB, f"A tensor of 3 MiB counts as {grown} bytes"
    assert torch.accelerator.memory_reserved(last) >= before + grown
    del tensor
    equal(torch.accelerator.memory_allocated(last), before)


@check()
def peaks_last_until_they_are_reset(device: torch.device) -> None:
    allocate(1, device)
    release_everything()
    torch.accelerator.reset_peak_memory_stats()
    allocated = torch.accelerator.memory_allocated()
    allocate(32 * MiB, device)
    equal(torch.accelerator.max_memory_allocated(), allocated + 32 * MiB)
    torch.accelerator.reset_peak_memory_stats()
    equal(torch.accelerator.max_memory_allocated(), allocated)


@check()
def emptying_the_cache_gives_memory_back(device: torch.device) -> None:
    allocate(1, device)
    release_everything()
    reserved = torch.accelerator.memory_reserved()
    allocate(32 * MiB, device)
    release_everything()
    equal(torch.accelerator.memory_reserved(), reserved)


@check()
def emptying_the_cache_keeps_live_tensors(device: torch.device) -> None:
    tensors = [torch.full((100,), value).to(device) for value in range(10)][::3]
    torch.accelerator.empty_cache()
    equal([tensor.cpu().unique().tolist() for tensor in tensors], [[0], [3], [6], [9]])


@check()
def small_tensors_do_not_take_a_page_each(device: torch.device) -> None:
    allocate(1, device)
    reserved = torch.accelerator.memory_reserved()
    tensors = [allocate(4, device) for _ in range(20_000)]
    grown = torch.accelerator.memory_reserved() - reserved
    assert grown <= 32 * MiB, f"{len(tensors)} tensors of 4 bytes took {grown // MiB} MiB"


@check()
def free_memory_is_part_of_the_total(device: torch.device) -> None:
    free, total = torch.accelerator.get_memory_info()
    assert 0 < free <= total, f"{free} of {total} bytes are free"


@check()
def too_large_an_allocation_raises_and_the_device_recovers(device: torch.device) -> None:
    survivor = torch.arange(4).to(device)
    # Libraries that search for a batch size look for these words.
    with raises(torch.OutOfMemoryError, "out of memory"):
        allocate(2**50, device)
    equal(survivor, [0, 1, 2, 3])
    equal(allocate(MiB, device).numel(), MiB)


@check()
def pinning_a_tensor_copies_it_once(device: torch.device) -> None:
    pageable = torch.arange(6).view(2, 3).T
    pinned = pageable.pin_memory()
    assert not pageable.is_pinned()
    assert pinned.is_pinned()
    assert pinned[1:].is_pinned()
    assert pinned.pin_memory() is pinned
    equal(pinned, pageable)


@check()
def a_factory_can_pin(device: torch.device) -> None:
    assert torch.zeros(3, pin_memory=True).is_pinned()


@check()
def a_device_tensor_cannot_be_pinned(device: torch.device) -> None:
    tensor = torch.empty(1, device=device)
    assert not tensor.is_pinned()
    with raises(RuntimeError, "only dense CPU tensors can be pinned"):
        tensor.pin_memory()


@check()
def a_data_loader_pins_its_batches(device: torch.device) -> None:
    data = torch.arange(12.0)
    dataset = torch.utils.data.TensorDataset(data)
    batches = [batch for (batch,) in torch.utils.data.DataLoader(dataset, 4, pin_memory=True)]
    assert all(batch.is_pinned() for batch in batches)
    uploaded = [batch.to(device, non_blocking=True) for batch in batches]
    equal(torch.cat([batch.cpu() for batch in uploaded]), data)

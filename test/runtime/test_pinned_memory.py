import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from openreg._testing import hold


@pytest.mark.filterwarnings("ignore:The argument 'device'")  # torch's storage passes it on.
def test_pinning_a_storage():
    storage = torch.arange(3, dtype=torch.uint8).untyped_storage().pin_memory("openreg")
    assert storage.is_pinned("openreg")
    assert storage.tolist() == [0, 1, 2]


def test_an_absurd_pinned_allocation_runs_out_of_memory():
    with pytest.raises(torch.OutOfMemoryError, match=r" out of memory\."):
        torch.empty(2**61, dtype=torch.uint8, pin_memory=True)


def test_a_data_loader_pins_the_batches_of_forked_workers():
    torch.openreg.init()  # So that the workers are forked from a process that uses the device.
    data = torch.arange(12.0)
    loader = DataLoader(TensorDataset(data), batch_size=4, pin_memory=True, num_workers=2)
    batches = [batch for (batch,) in loader]
    assert all(batch.is_pinned() for batch in batches)
    uploaded = torch.cat([batch.to("openreg", non_blocking=True) for batch in batches])
    assert torch.equal(uploaded.cpu(), data)


def test_a_freed_pinned_block_outlives_its_pending_upload():
    with hold(torch.openreg.current_stream()):
        uploaded = torch.full((1000,), 1.0).pin_memory().to("openreg", non_blocking=True)
        torch.full((1000,), 2.0).pin_memory()
    assert uploaded.unique().tolist() == [1]


def test_a_pageable_source_may_change_after_a_non_blocking_upload():
    source = torch.ones(1000)
    with hold(torch.openreg.current_stream()):
        uploaded = source.to("openreg", non_blocking=True)
        source.zero_()
    assert uploaded.unique().tolist() == [1]


def test_a_non_blocking_download_lands_in_pinned_memory():
    source = torch.arange(3, device="openreg")
    with hold(torch.openreg.current_stream()):
        result = source.to("cpu", non_blocking=True)
    torch.openreg.synchronize()
    assert result.is_pinned()
    assert result.tolist() == [0, 1, 2]

import pytest
import torch

import openreg

SYNCING = {
    "item": lambda x: x[0].item(),
    "download": lambda x: x.cpu(),
    "upload": lambda x: x.copy_(torch.ones(3)),
    "nonzero": lambda x: x.nonzero(),
    "mask": lambda x: x[x > 0],
    "CPU index": lambda x: x[torch.tensor([0])],
    "equal": lambda x: x.equal(x),
    "unique": lambda x: x.unique(),
    "stream": lambda x: torch.openreg.current_stream().synchronize(),
}


@pytest.fixture
def x(fallback):
    yield torch.ones(3, device="openreg")
    torch.openreg.set_sync_debug_mode("default")


@pytest.mark.parametrize("name", SYNCING)
def test_a_sync_is_counted_warned_of_and_refused(name, x):
    before = openreg.sync_count()
    SYNCING[name](x)
    assert openreg.sync_count() == before + 1

    torch.openreg.set_sync_debug_mode("warn")
    with pytest.warns(UserWarning, match="synchronizing"):
        SYNCING[name](x)
    torch.openreg.set_sync_debug_mode(2)
    assert torch.openreg.get_sync_debug_mode() == 2
    with pytest.raises(RuntimeError, match="synchronizing"):
        SYNCING[name](x)


def test_a_training_step_has_none(x):
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.GELU(), torch.nn.Dropout())
    optimizer = torch.optim.AdamW(model.to("openreg").parameters())
    batch = torch.ones(2, 3).pin_memory()
    before = openreg.sync_count()
    torch.openreg.set_sync_debug_mode("error")
    x[x > 0] = 2
    (model(batch.to("openreg", non_blocking=True))[:, x.long()]).sum().backward()
    optimizer.step()
    x.to("cpu", non_blocking=True)
    assert openreg.sync_count() == before
    torch.openreg.synchronize()
    assert openreg.sync_count() == before + 1


@pytest.mark.parametrize("mode", ["loud", 3, None])
def test_a_bad_mode_is_refused(mode):
    with pytest.raises(RuntimeError, match="`warn`"):
        torch.openreg.set_sync_debug_mode(mode)

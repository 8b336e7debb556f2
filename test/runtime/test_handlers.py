"""Every kind of work passes the stack of handlers, where one may watch it or skip it."""

import pytest
import torch

from openreg._testing import record_launches

DEVICE = "openreg"


def test_every_kind_of_copy_is_seen():
    x = torch.ones(4, device=DEVICE)
    with record_launches() as launches:
        x.copy_(torch.zeros(4))
        x.cpu()
        x.to("openreg:1")
        x.untyped_storage().resize_(4096)
        x[0].item()
    assert [(each.op, each.reads, each.writes) for each in launches] == [
        *[("aten::copy_", 1, 1)] * 3,
        ("memcpy", 0, 0),
        ("aten::item", 1, 0),
    ]


def test_a_skipped_copy_changes_nothing():
    x, y = torch.ones(4, device=DEVICE), torch.zeros(4, device=DEVICE)
    host = torch.full((4,), 7.0)
    with record_launches(skip=True) as launches:
        x.copy_(y)
        x.copy_(host)
        host.copy_(y)
    assert len(launches) == 3
    assert (x.tolist(), host.tolist()) == ([1.0] * 4, [7.0] * 4)


@pytest.mark.needs("kernels")
def test_a_skipped_kernel_changes_nothing():
    x = torch.ones(4, device=DEVICE)
    with record_launches(skip=True) as launches:
        x.add_(1)
    assert [each.kind for each in launches] == ["kernel"]
    assert x.add_(2).tolist() == [3.0] * 4

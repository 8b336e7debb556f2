import pytest
import torch


@pytest.mark.parametrize("name", ["custom_autograd_fn_returns_self", "custom_autograd_fn_aliasing"])
def test_custom_functions_share_memory_and_halve_the_gradient(name):
    op = getattr(torch.ops.openreg, name)
    x = torch.arange(6.0, device="openreg").view(2, 3).t().requires_grad_()
    y = op(x)
    assert y.data_ptr() == x.data_ptr()
    assert torch.equal(y, x)
    (y * 3).sum().backward()
    assert torch.equal(x.grad.cpu(), torch.full((3, 2), 1.5))
    with torch.inference_mode():
        assert torch.equal(op(x), x)

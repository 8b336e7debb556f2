import pytest
import torch
from torch.nn import functional


def test_the_same_operators_are_cast_as_on_cuda():
    def cast_by(key):
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
        names = torch._C._dispatch_get_all_op_names()
        return {name for name in names if name.startswith("aten::") and has_kernel(name, key)}

    ours, cudas = cast_by("AutocastPrivateUse1"), cast_by("AutocastCUDA")
    cudas -= {"aten::linalg_matrix_sqrth"}  # torch registers it apart from its lists.
    assert ours == {name for name in cudas if "cudnn" not in name and "miopen" not in name}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_each_policy(dtype):
    x = torch.rand(3, 3, device="openreg", requires_grad=True)
    with torch.autocast("openreg", dtype):
        y = x @ x
        assert y.dtype == y.relu().dtype == dtype
        assert y.exp().dtype == y.sum().dtype == torch.atan2(x, y).dtype == torch.float32
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            functional.binary_cross_entropy(x, x)
    torch.testing.assert_close(y.cpu(), x.cpu().to(dtype) @ x.cpu().to(dtype))
    y.sum().backward()
    assert x.grad.dtype == torch.float32


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("cast_inputs", [None, torch.float32])
def test_a_custom_function_runs_backward_as_it_ran_forward(dtype, cast_inputs):
    seen = []

    class Square(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="openreg", cast_inputs=cast_inputs)
        def forward(ctx, x):
            ctx.save_for_backward(x)
            seen.append((torch.is_autocast_enabled("openreg"), (x @ x).dtype))
            return x @ x

        @staticmethod
        @torch.amp.custom_bwd(device_type="openreg")
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            seen.append((torch.is_autocast_enabled("openreg"), (x @ x).dtype))
            return grad @ x.T + x.T @ grad

    x = torch.tensor([[1.0, 2], [3, 4]], device="openreg", requires_grad=True)
    with torch.autocast("openreg", dtype):
        y = Square.apply(x.to(dtype) if cast_inputs else x)
    y.sum().backward()
    assert seen == [(cast_inputs is None, cast_inputs or dtype)] * 2
    assert x.grad.tolist() == [[7, 11], [9, 13]]

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

# Not the current device, so that a result which lands there by default is noticed.
DEVICE = torch.device("openreg:1")


def _contents(tensor):
    """What a tensor of any layout holds, as plain values and CPU tensors."""
    tensor = tensor.detach()
    if tensor.is_nested:
        return [part.cpu() for part in tensor.unbind()]
    if tensor.is_quantized:
        return tensor.int_repr().cpu(), tensor.dequantize().cpu()
    if tensor.layout == torch.sparse_coo:
        parts = tensor._indices(), tensor._values()
        assert all(part.device == tensor.device for part in parts)
        return tensor.shape, tensor.is_coalesced(), [part.cpu() for part in parts]
    return tensor.cpu()


def _loss(tensor):
    if tensor.is_nested:
        return sum(map(_loss, tensor.unbind()))
    dense = tensor.to_dense()
    return (dense * torch.linspace(-1, 2, dense.numel()).view(dense.shape).to(dense)).real.sum()


def _run(function, inputs, device):
    def move(tensor):
        return tensor.detach().to(device, copy=True).requires_grad_(tensor.requires_grad)

    inputs = tree_map_only(torch.Tensor, move, inputs)
    torch.manual_seed(0)
    results = tree_leaves(function(*inputs))
    outputs = [x for x in results if getattr(x, "requires_grad", False)]
    leaves = [x for x in tree_leaves(inputs) if getattr(x, "requires_grad", False)]
    if outputs and leaves:
        results += torch.autograd.grad(sum(map(_loss, outputs)), leaves, allow_unused=True)
    tensors = [x for x in results if isinstance(x, torch.Tensor)]
    assert [x.device for x in tensors] == [device] * len(tensors)
    return [(x.layout, x.dtype) for x in tensors], tree_map_only(torch.Tensor, _contents, results)


@pytest.fixture
def matches_cpu(fallback):
    """Asserts that `function(*inputs)` on the device gives what it gives on the CPU.

    The inputs are CPU tensors, of which each run gets copies. Layouts, dtypes and values are
    compared, for the results and for the gradients of the inputs that require one. If the CPU
    fails and `cpu_may_fail` is set, nothing is compared and the result is false.
    """

    def check(function, *inputs, cpu_may_fail=False):
        try:
            expected_kinds, expected = _run(function, inputs, torch.device("cpu"))
        except (RuntimeError, TypeError, ValueError, IndexError):
            if cpu_may_fail:
                return False
            raise
        kinds, actual = _run(function, inputs, DEVICE)
        assert kinds == expected_kinds
        torch.testing.assert_close(actual, expected, equal_nan=True)
        return True

    torch.manual_seed(0)
    return check

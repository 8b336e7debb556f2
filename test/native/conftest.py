import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from openreg._testing import fallback_mode

INTEGER_OF_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def on_device(tensor, device):
    """A copy with the same strides, offset and lazy bits, which `to` would not keep."""
    storage = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
    copy = torch.empty(0, dtype=tensor.dtype, device=device).set_(
        storage.to(device, copy=True).untyped_storage(),
        tensor.storage_offset(),
        tensor.shape,
        tensor.stride(),
    )
    copy = copy.conj() if tensor.is_conj() else copy
    copy = copy._neg_view() if tensor.is_neg() else copy
    return copy.requires_grad_(tensor.requires_grad)


def bits(tensor):
    """Tells -0 from 0, but not one NaN from another: compilers choose which operand's is kept."""
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor)
    integers = tensor.view(INTEGER_OF_SIZE[tensor.itemsize])
    return integers.masked_fill(tensor.isnan(), 1) if tensor.is_floating_point() else integers


@pytest.fixture
def same_as_cpu():
    """Checks that native kernels alone give `function(*args)` the CPU's bits and strides."""

    def run(function, args, device):
        args = tree_map_only(torch.Tensor, lambda tensor: on_device(tensor, device), args)
        with fallback_mode("error"):
            return tree_leaves(function(*args))

    def check(function, *args):
        pairs = zip(run(function, args, "openreg"), run(function, args, "cpu"), strict=True)
        for actual, expected in pairs:
            assert actual.device.type == "openreg"
            assert (actual.dtype, actual.stride()) == (expected.dtype, expected.stride())
            torch.testing.assert_close(bits(actual), bits(expected), rtol=0, atol=0)

    return check


@pytest.fixture
def same_error_as_cpu():
    """Checks that `function(device)` raises the CPU's error from the call itself."""

    def check(function):
        with pytest.raises((RuntimeError, IndexError)) as expected:
            function("cpu")
        with pytest.raises(expected.type) as actual:
            function("openreg")
        assert str(actual.value) == str(expected.value)
        torch.openreg.synchronize()  # No kernel has failed.

    return check


@pytest.fixture
def sample():
    """Makes random tensors, sprinkled with each dtype's awkward values."""
    torch.manual_seed(0)

    def make(dtype, *shape):
        if dtype.is_complex:
            return torch.view_as_complex(make(dtype.to_real(), *shape, 2))
        if dtype == torch.bool:
            return torch.rand(shape) < 0.5
        if dtype.is_floating_point:
            info = torch.finfo(dtype)
            values = (torch.randn(shape, dtype=torch.float64) * 3).to(dtype)
            awkward = [0.0, -0.0, torch.nan, torch.inf, -torch.inf, info.max, info.tiny / 4]
        else:
            info = torch.iinfo(dtype)
            values = torch.randint(max(info.min, -100), 100, shape, dtype=dtype)
            awkward = [0, info.min, info.max]
        picks = torch.tensor(awkward, dtype=dtype)[torch.randint(len(awkward), shape)]
        return torch.where(torch.rand(shape) < 0.15, picks, values)

    return make


@pytest.fixture(params=[1, 3], ids="{} threads".format)
def threads(request):
    """The split among threads decides where vector code ends, and the order of a sum."""
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)

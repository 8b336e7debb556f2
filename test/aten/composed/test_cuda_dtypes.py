"""The dtypes that OpInfo lists for CUDA and not for the CPU, against the CPU in a wider dtype."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")

DEVICE = "openreg:1"


def reason_to_omit(op, dtype):
    if dtype.is_complex and dtype.itemsize == 4:
        return "complex32"
    if dtype == torch.float16 and op.name.startswith("fft."):
        return "goes through complex32"
    if "attention_forward" in op.name or "cudnn" in op.full_name or "jiterator" in op.name:
        return "an entry point of CUDA's own"
    return None


def cuda_only_cases():
    for op in op_db:
        forward = set(op.supported_dtypes("cuda")) - set(op.supported_dtypes("cpu"))
        backward = set(op.supported_backward_dtypes("cuda"))
        for dtype in sorted(forward | backward - set(op.supported_backward_dtypes("cpu")), key=str):
            if not reason_to_omit(op, dtype):
                differentiate = dtype in backward and op.supports_autograd
                yield pytest.param(op, dtype, differentiate, id=f"{op.full_name}-{dtype}")


def nansum(x, *args, **kwargs):
    return x.masked_fill(x.isnan(), 0).sum(*args, **kwargs)


def nanmean(x, *args, **kwargs):
    return nansum(x, *args, **kwargs) / (~x.isnan()).sum(*args, **kwargs)


class Bfloat16Frames(TorchDispatchMode):
    """CUDA multiplies the frames by the window in their own dtype, before it transforms them."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._fft_r2c.default:
            args = (args[0].bfloat16().double(), *args[1:])
        return function(*args, **kwargs or {})


def stft(*args, **kwargs):
    with Bfloat16Frames():
        return torch.stft(*args, **kwargs)


# The CPU has the first two for no complex dtype.
REFERENCES = {"nansum": nansum, "nanmean": nanmean, "stft": stft}


def result_dtype(op, dtype, expected):
    """CUDA's, given the result in double precision."""
    if op.name.startswith("fft.") or op.name == "stft":
        return torch.complex64 if expected.is_complex() else torch.float32
    if op.name == "trace":
        return torch.int64
    return torch.float32 if op.name == "nn.functional.softsign" else dtype


def tolerance(op, result):
    """The default, unless the result is a sum of terms that autograd has already rounded."""
    if op.name == "stft" and result.dtype == torch.bfloat16:  # The padding's gradient is folded in.
        return {"rtol": 0, "atol": torch.finfo(result.dtype).eps * result.abs().max().item()}
    return {}


def run(function, sample, convert, differentiate):
    def prepare(tensor):
        return convert(tensor.detach()).requires_grad_(differentiate and tensor.requires_grad)

    x, args, kwargs = tree_map_only(
        torch.Tensor, prepare, (sample.input, sample.args, sample.kwargs)
    )
    out = function(x, *args, **kwargs).to_dense()
    leaves = [t for t in tree_leaves((x, args, kwargs)) if getattr(t, "requires_grad", False)]
    if not out.requires_grad:
        return [out]
    torch.manual_seed(0)
    weights = (2 * torch.randint(-2, 2, out.shape) + 1).to(out)  # Exact, and never zero.
    return [out, *(g.to_dense() for g in torch.autograd.grad(out, leaves, weights))]


@pytest.mark.parametrize(("op", "dtype", "differentiate"), cuda_only_cases())
def test_against_a_wider_dtype(fallback, op, dtype, differentiate):
    # rrelu draws other numbers in float64.
    real = torch.float32 if op.name == "nn.functional.rrelu" else torch.float64
    wide = torch.complex128 if dtype.is_complex else real

    def widen(tensor):
        return tensor.to(wide if tensor.dtype == dtype else tensor.dtype, copy=True)

    torch.manual_seed(0)
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=differentiate))
    assert samples
    for sample in samples:
        actual = run(op, sample, lambda tensor: tensor.to(DEVICE), differentiate)
        expected = run(REFERENCES.get(op.name, op), sample, widen, differentiate)
        assert actual[0].dtype == result_dtype(op, dtype, expected[0])
        for got, wanted in zip(actual, expected, strict=True):
            assert got.device == torch.device(DEVICE)
            torch.testing.assert_close(got.cpu(), wanted.to(got.dtype), **tolerance(op, got))


def half(*shape):
    return torch.randn(shape).to(DEVICE, torch.float16)


def test_out_is_resized_and_returned(fallback):
    x, out = half(1, 2, 4, 4, 4), half(0)
    assert torch._C._nn.avg_pool3d(x, 2, out=out) is out
    assert torch.equal(out, F.avg_pool3d(x.float(), 2).half())


def test_in_place_writes_through_a_view(fallback):
    base = half(4, 4)
    expected = base.clone()
    expected[:, 1] = expected[:, 1].float().round(decimals=1)
    base[:, 1].round_(decimals=1)
    assert torch.equal(base, expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("shape", [(4,), (4, 2)], ids=["vector", "matrix"])
def test_compressed_sparse_products(fallback, shape, dtype):
    a, b = half(3, 4).relu().to(dtype), half(*shape).to(dtype)
    expected = a.cpu().double() @ b.cpu().double()
    torch.testing.assert_close((a.to_sparse_csr() @ b).cpu(), expected.to(dtype))


def test_complex_nansum_fills_out():
    x = torch.tensor([1 + 2j, complex(3, torch.nan), complex(torch.nan, 4)], device=DEVICE)
    assert torch.nansum(x, 0, out=x.new_empty(0)).item() == 1 + 2j


def test_bfloat16_transform_in_inference_mode():
    with torch.inference_mode():
        x = half(8).bfloat16()
        assert torch.equal(torch.fft.rfft(x), torch.fft.rfft(x.float()))


def test_widening_hides_no_mistake():
    x, target = half(2, 3), torch.zeros(2, dtype=torch.int64, device=DEVICE)
    with pytest.raises(RuntimeError, match="Half"):
        F.multi_margin_loss(x, target, weight=x[0].float())
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        F.multi_margin_loss(x, target.cpu())


@pytest.mark.parametrize("start", [0, 2**60 + 1, -(2**60) - 101])
@pytest.mark.parametrize("bounds", [None, (0, 80)])
def test_a_histogram_of_large_integers_is_exact(start, bounds):
    small = torch.tensor([0, 1, 19, 21, 50, 79, 100])
    low, high = (start + each for each in bounds) if bounds else (0, 0)
    actual = (small + start).to(DEVICE).histc(4, low, high)
    assert actual.tolist() == small.double().histc(4, *bounds or ()).tolist()


def test_a_histogram_over_a_wide_range_is_exact():
    values = torch.tensor([0, 2**60 - 1, 2**60, 2**61], device=DEVICE)
    assert values.histc(2).tolist() == [2, 2]
    assert values.histc(1, 1, 2**60 - 2).tolist() == [0]
    assert values[3:].histc(3).tolist() == [0, 1, 0]


@pytest.mark.skipif(
    not hasattr(torch.nn, "LinearCrossEntropyOptions"), reason="needs a newer torch"
)
def test_chunked_cross_entropy_sums_in_float32_by_default():
    torch.manual_seed(0)
    x, weight = torch.randn(600, 8).bfloat16(), torch.randn(50, 8).bfloat16()
    target = torch.randint(50, (600,))

    def run(device, **choices):
        options = torch.nn.LinearCrossEntropyOptions(batch_chunk_size=2, **choices)
        leaves = [each.to(device, copy=True).requires_grad_() for each in (x, weight)]
        loss = F.linear_cross_entropy(*leaves, target.to(device), options=options)
        return [each.cpu() for each in (loss, *torch.autograd.grad(loss, leaves))]

    expected = run("cpu", acc_policy="compact", acc_dtype=torch.float32)
    torch.testing.assert_close(run(DEVICE), expected, rtol=0, atol=0)

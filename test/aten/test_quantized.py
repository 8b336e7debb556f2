"""Quantized tensors, per tensor and per channel, and float8."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F

pytestmark = pytest.mark.filterwarnings("ignore:.*(deprecated|TypedStorage)")


def per_tensor(x, dtype=torch.quint8):
    return torch.quantize_per_tensor(x, 0.05, 3, dtype)


def per_channel(x, dtype=torch.qint8, zero_dtype=torch.int64):
    scales = torch.linspace(0.02, 0.1, x.size(1), dtype=torch.float64).to(x.device)
    zeros = torch.arange(x.size(1), dtype=zero_dtype, device=x.device)
    return torch.quantize_per_channel(x, scales, zeros, 1, dtype)


def float_parameters(x):
    return per_channel(x, torch.quint8, torch.float32)


def reloaded(x, **options):
    buffer = io.BytesIO()
    torch.save(x, buffer)
    buffer.seek(0)
    return torch.load(buffer, **options)


@pytest.mark.parametrize("dtype", [torch.quint8, torch.qint8, torch.qint32], ids=str)
@pytest.mark.parametrize("quantize", [per_tensor, per_channel])
def test_quantizing(matches_cpu, quantize, dtype):
    matches_cpu(lambda x: quantize(x, dtype), torch.randn(3, 4, 2))


EVERY_SCHEME = {
    "parameters": lambda q: (
        (q.q_scale(), q.q_zero_point())
        if q.qscheme() == torch.per_tensor_affine
        else (q.q_per_channel_scales(), q.q_per_channel_zero_points(), q.q_per_channel_axis())
    ),
    "deepcopy": copy.deepcopy,
    "save": reloaded,
}


@pytest.mark.parametrize("quantize", [per_tensor, per_channel, float_parameters])
@pytest.mark.parametrize("name", EVERY_SCHEME)
def test_parameters_and_copies(matches_cpu, quantize, name):
    matches_cpu(lambda x: EVERY_SCHEME[name](quantize(x)), torch.randn(3, 4, 2))


@pytest.mark.parametrize("quantize", [per_tensor, per_channel])
def test_views(matches_cpu, quantize):
    def view(x):
        q = quantize(x)
        views = q[1], q[:, 1], q[:, 1:3], q.unsqueeze(0)
        assert {v.untyped_storage().data_ptr() for v in views} == {q.data_ptr()}
        return views

    matches_cpu(view, torch.randn(3, 4, 2))


def write_through_view(q):
    q[1].copy_(q[0])
    q[0, 0] = 0.5
    return q


PER_TENSOR = {
    "clone": torch.clone,
    "view": lambda q: q.view(-1),
    "transposed": lambda q: q.transpose(1, 2).contiguous(),
    "channels_last": lambda q: q.contiguous(memory_format=torch.channels_last),
    "write_through_view": write_through_view,
    "copy_from_float": lambda q: q.copy_(q.dequantize() * 0.5),
    "resize": lambda q: q.resize_(2, 4),
    "relu_in_place": torch.relu_,
    "cat": lambda q: torch.cat([q, q]),
    "pool": lambda q: (F.max_pool2d(q, 2), F.avg_pool2d(q, 2)),
    "sort": lambda q: tuple(q.sort()),
    "compare": lambda q: (q > 0.1, torch.equal(q, q), q[0, 0, 0, 0].item()),
    "add": lambda q: torch.ops.quantized.add(q, q, 0.1, 0),
    "dynamic": lambda q: torch.quantize_per_tensor_dynamic(q.dequantize(), torch.qint8, False),
    "from_integers": lambda q: torch._make_per_tensor_quantized_tensor(q.int_repr(), 0.5, 1),
}


@pytest.mark.parametrize("name", PER_TENSOR)
def test_per_tensor_operators(matches_cpu, name):
    matches_cpu(lambda x: PER_TENSOR[name](per_tensor(x)), torch.randn(2, 3, 4, 4))


@pytest.mark.parametrize("quantize", [per_tensor, per_channel])
def test_moves(fallback, quantize):
    host = quantize(torch.randn(3, 4))
    first = host.to("openreg:0")
    second = first.to("openreg:1")
    arrivals = [
        (first, "openreg:0"),
        (second, "openreg:1"),
        (second.cpu(), "cpu"),
        (reloaded(second, map_location="cpu"), "cpu"),
        (reloaded(host, map_location="openreg:1"), "openreg:1"),
    ]
    for moved, device in arrivals:
        assert (moved.device, moved.qscheme()) == (torch.device(device), host.qscheme())
        assert torch.equal(moved.int_repr().cpu(), host.int_repr())
        assert torch.equal(moved.dequantize().cpu(), host.dequantize())
        if quantize is per_channel:
            assert moved.q_per_channel_scales().device == moved.device
    assert "device='openreg:1'" in repr(second)


def test_fake_quantization(matches_cpu):
    def fake(x, scales, zeros):
        return (
            torch.fake_quantize_per_tensor_affine(x, 0.1, 2, 0, 15),
            torch.fake_quantize_per_channel_affine(x, scales, zeros, 0, 0, 15),
        )

    x = torch.randn(2, 5, requires_grad=True)
    matches_cpu(fake, x, torch.tensor([0.1, 0.2]), torch.tensor([1, 2], dtype=torch.int32))


FLOAT8S = [
    torch.float8_e4m3fn,
    torch.float8_e4m3fnuz,
    torch.float8_e5m2,
    torch.float8_e5m2fnuz,
    torch.float8_e8m0fnu,
]


@pytest.mark.parametrize("dtype", FLOAT8S, ids=str)
def test_float8_storage_and_casts(matches_cpu, dtype):
    def convert(bits, x):
        every = bits.view(dtype)
        stored = [
            x.to(dtype),
            x.bfloat16().t().to(dtype).contiguous(),
            x.cpu().to(x.device, dtype),
            x.to("cpu", dtype).to(x.device),
            torch.cat([every[::2], every[1::2]]),
            torch.full((3,), 2.0, dtype=dtype, device=x.device),
            reloaded(every),
        ]
        return every.float(), every.half(), every[60].item(), [s.view(torch.uint8) for s in stored]

    matches_cpu(convert, torch.arange(256).byte(), torch.randn(5, 7) * 100)


def test_float8_scaled_product(matches_cpu):
    def multiply(a, b, scale):
        a, b = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn)
        return torch._scaled_mm(a, b.t(), scale, scale, out_dtype=torch.float32)

    matches_cpu(multiply, torch.randn(16, 32), torch.randn(16, 32), torch.tensor(0.5))

import pytest
import torch

from openreg._testing import hold, record_launches

pytestmark = pytest.mark.filterwarnings("ignore:.*quantize_per_tensor.*deprecated")


@pytest.mark.parametrize("device", ["openreg:0", "openreg:1"])
@pytest.mark.parametrize("dtype", [torch.quint8, torch.qint8, torch.qint32])
def test_the_stub_gives_the_cpus_integers(dtype, device, fallback):
    torch.manual_seed(0)
    ties = torch.arange(-300, 300) * 0.05
    x = torch.cat([torch.randn(1001) * 20, ties, torch.tensor([1e30, -1e30, 0])]).view(4, -1).t()
    expected = torch.quantize_per_tensor(x, 0.1, 3, dtype)

    with record_launches() as launches:
        actual = torch.quantize_per_tensor(x.to(device), 0.1, 3, dtype)

    assert [each.op for each in launches if each.kind != "copy"] == [
        "quantize_tensor_per_tensor_affine_stub"
    ]
    assert actual.device == torch.device(device)
    assert torch.equal(actual.int_repr().cpu(), expected.int_repr())
    assert torch.equal(actual.dequantize().cpu(), expected.dequantize())
    assert torch.equal(actual.cpu(), expected)


def test_it_runs_in_stream_order():
    x = torch.zeros(5).to("openreg")
    source = torch.arange(5.0).to("openreg")
    with hold(torch.openreg.current_stream()):
        x.copy_(source)
        quantized = torch.quantize_per_tensor(x, 0.5, 0, torch.quint8)
    assert quantized.int_repr().tolist() == [0, 2, 4, 6, 8]


def test_sub_byte_dtypes_and_empty_tensors():
    x = torch.arange(6.0)
    packed = torch.quantize_per_tensor(x.to("openreg"), 1.0, 0, torch.quint4x2)
    assert torch.equal(packed.dequantize().cpu(), x)
    assert torch.quantize_per_tensor(x[:0].to("openreg"), 1.0, 0, torch.qint8).shape == (0,)


def test_a_bad_zero_point_is_reported_at_the_call():
    with pytest.raises(RuntimeError, match="zero_point"):
        torch.quantize_per_tensor(torch.ones(2).to("openreg"), 1.0, 300, torch.quint8)

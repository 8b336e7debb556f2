import pytest
import torch

from openreg._testing import fallback_mode

floats = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


@floats
@pytest.mark.parametrize("row", [(8,), (6, 4), (256,), (776,), (20_008,)], ids=str)
@pytest.mark.usefixtures("threads")
def test_rows_of_whole_vectors(dtype, row, same_as_cpu):
    torch.manual_seed(0)
    tensor = torch.randn(31, 3, *row, dtype=dtype) * 9 + 4
    weight, bias = torch.randn(2, *row, dtype=dtype)
    same_as_cpu(torch.native_layer_norm, tensor, row, weight, bias, 1e-5)
    same_as_cpu(torch.native_layer_norm, tensor[1, 2], row, weight, bias, 0.1)


@floats
def test_awkward_values(dtype, sample, same_as_cpu):
    same_as_cpu(torch.native_layer_norm, sample(dtype, 200, 8), [8], *sample(dtype, 2, 8), 0.0)


@pytest.mark.parametrize(
    "arguments",
    [
        lambda a: (a[:, :7].contiguous(), [7], a[0, :7], a[1, :7]),
        lambda a: (a, [8], None, a[0]),
        lambda a: (a, [8], a[0], None),
        lambda a: (a.t(), [8], a[0], a[1]),
        lambda a: (a, [8], a[:, 0], a[1]),
        lambda a: (a[:0], [8], a[0], a[1]),
        lambda a: (a.bfloat16(), [8], a[0], a[1]),
    ],
)
def test_other_calls_fall_back(arguments):
    torch.manual_seed(0)
    host = torch.randn(8, 8)
    on_device = arguments(host.to("openreg"))
    results = torch.native_layer_norm(*on_device, 1e-5)
    expected = torch.native_layer_norm(*arguments(host), 1e-5)
    torch.testing.assert_close(results, expected, rtol=0, atol=0, check_device=False)
    with fallback_mode("error"), pytest.raises(NotImplementedError, match="native_layer_norm"):
        torch.native_layer_norm(*on_device, 1e-5)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda a: (a, [], a[0, 0], a[0, 0]),
        lambda a: (a, [16], a.flatten(), a.flatten()),
        lambda a: (a, [1, 2, 8], a[None], a[None]),
        lambda a: (a, [8], a, a[0]),
        lambda a: (a, [8], a[0], a),
        lambda a: (a.double(), [8], a[0], a[0]),
        lambda a: (a, [8], a[0], a[0].double()),
    ],
)
def test_errors(mistake, same_error_as_cpu):
    same_error_as_cpu(lambda d: torch.native_layer_norm(*mistake(torch.ones(2, 8, device=d)), 0.1))


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize("elsewhere", ["cpu", "openreg:0"])
def test_devices_must_agree(position, elsewhere):
    tensors = [torch.ones(8, device="openreg:1") for _ in range(3)]
    assert torch.layer_norm(tensors[0], [8], *tensors[1:]).device == tensors[0].device
    tensors[position] = tensors[position].to(elsewhere)
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        torch.layer_norm(tensors[0], [8], *tensors[1:])


@pytest.mark.parametrize("position", range(3))
def test_a_released_storage_is_refused(position):
    tensors = [torch.ones(8, device="openreg") for _ in range(3)]
    tensors[position].untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage has been resized"):
        torch.layer_norm(tensors[0], [8], *tensors[1:])

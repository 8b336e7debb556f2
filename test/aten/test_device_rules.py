"""What CUDA refuses and allows. With a GPU present, the same tests run on it."""

import pytest
import torch
import torch.nn.functional as F

MISMATCH = "^Expected all tensors to be on the same device"


@pytest.fixture(params=["openreg", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request):
    return torch.device(request.param, 0)


@pytest.fixture
def other(device):
    if getattr(torch, device.type).device_count() < 2:
        pytest.skip("needs two devices")
    return torch.device(device.type, 1)


BINARY = {
    "add": (torch.add, [(3,), (3,)]),
    "mm": (torch.mm, [(2, 3), (3, 2)]),
    "dot": (torch.dot, [(3,), (3,)]),
    "cat": (lambda a, b: torch.cat([a, b]), [(3,), (3,)]),
    "masked_fill_": (lambda a, b: a.masked_fill_(b.bool(), 0), [(3,), (3,)]),
    "conv": (F.conv1d, [(1, 2, 4), (2, 2, 3)]),
    "linear": (F.linear, [(2, 3), (4, 3)]),
    "shape (1,)": (torch.mul, [(1,), (1,)]),
}


def assert_mismatch(op, shapes, devices):
    with pytest.raises(RuntimeError, match=MISMATCH) as error:
        op(*(torch.ones(shape, device=d) for shape, d in zip(shapes, devices, strict=True)))
    assert all(str(d) in str(error.value) for d in devices)


@pytest.mark.parametrize("name", BINARY)
def test_an_operand_on_the_cpu_is_refused(name, device):
    assert_mismatch(*BINARY[name], [device, "cpu"])
    assert_mismatch(*BINARY[name], ["cpu", device])


@pytest.mark.parametrize("name", BINARY)
def test_an_operand_on_another_device_is_refused(name, device, other):
    assert_mismatch(*BINARY[name], [device, other])
    assert_mismatch(*BINARY[name], [other, device])


@pytest.mark.parametrize("op", [torch.add, torch.div, BINARY["masked_fill_"][0]])
def test_a_scalar_on_another_device_is_refused(op, device, other):
    assert_mismatch(op, [(3,), ()], [device, other])


def test_a_written_scalar_on_the_cpu_is_refused(device):
    assert_mismatch(torch.Tensor.div_, [(), ()], ["cpu", device])
    assert_mismatch(torch.Tensor.add_, [(), ()], ["cpu", device])


def test_the_error_names_the_operator_and_the_argument():
    with pytest.raises(RuntimeError, match=r"aten::dot, argument 'tensor' is on cpu"):
        torch.dot(torch.ones(2, device="openreg"), torch.ones(2))


@pytest.mark.parametrize(
    "lookup",
    [
        lambda table, index: F.embedding(index, table),
        lambda table, index: table.index_select(0, index),
        lambda table, index: table[0].gather(0, index),
    ],
)
def test_lookups_refuse_cpu_indices(lookup, device):
    with pytest.raises(RuntimeError, match=MISMATCH):
        lookup(torch.ones(3, 3, device=device), torch.tensor([0, 1]))


def test_a_cpu_tensor_refuses_device_indices(device):
    with pytest.raises(RuntimeError, match="device"):
        torch.ones(3)[torch.tensor([0, 1], device=device)]


def test_numpy_is_refused(device):
    with pytest.raises(TypeError, match="cpu"):
        torch.ones(1, device=device).numpy()


@pytest.mark.parametrize("draw", [torch.rand, torch.randn, torch.randperm])
def test_a_generator_of_another_type_is_refused(draw, device):
    for generator, place in [("cpu", device), (device, "cpu")]:
        with pytest.raises(RuntimeError, match="generator") as error:
            draw(3, generator=torch.Generator(generator), device=place)
        assert "cpu" in str(error.value)
        assert device.type in str(error.value)


def test_lengths_for_packing_must_be_on_the_cpu(device):
    with pytest.raises(RuntimeError, match="lengths"):
        torch.nn.utils.rnn.pack_padded_sequence(
            torch.ones(3, 2, device=device), torch.tensor([3, 1], device=device)
        )


@pytest.mark.parametrize(
    "op",
    [
        lambda x, s: x + s,
        lambda x, s: s * x,
        lambda x, s: s - x,
        lambda x, s: x.div_(s),
        lambda x, s: x < s,
        lambda x, s: torch.where(x > 1, x, s),
        lambda x, s: x.fill_(s),
        lambda x, s: x.masked_fill_(x > 1, s),
        lambda x, s: x.index_fill_(0, x[:1].long(), s),
    ],
)
def test_a_cpu_scalar_is_allowed(op, device):
    result = op(torch.arange(3.0, device=device), torch.tensor(2.0))
    assert result.device == device
    assert torch.equal(result.cpu(), op(torch.arange(3.0), torch.tensor(2.0)))


@pytest.mark.parametrize("index", [torch.tensor([2, 0]), torch.tensor([True, False, True])])
def test_cpu_indices_are_allowed(index, device):
    x = torch.arange(3.0, device=device)
    assert torch.equal(x[index].cpu(), torch.arange(3.0)[index])
    x[index] = 7
    assert x.tolist() == [7, 1, 7]


def test_slices_are_assigned_between_any_devices(device, other):
    x, y, host = torch.zeros(4, device=device), torch.zeros(4, device=other), torch.zeros(4)
    x[::2] = torch.tensor([1.0, 2.0])
    y[1:] = x[:3]
    host[:2] = y[1::2]
    assert host.tolist() == [1, 2, 0, 0]


def test_results_stay_with_their_operands(other):
    x = torch.ones(2, 2, device=other)
    assert {t.device for t in (x + x, x.sin(), x @ x, torch.zeros_like(x), x.nonzero())} == {other}
    assert getattr(torch, other.type).current_device() == 0


@pytest.mark.parametrize("foreach", [False, True])
def test_adam_keeps_its_step_on_the_cpu(foreach, device):
    def run(place):
        weight = torch.ones(3, device=place, requires_grad=True)
        optimizer = torch.optim.Adam([weight], foreach=foreach)
        weight.sin().sum().backward()
        optimizer.step()
        assert optimizer.state[weight]["step"].is_cpu
        return weight.cpu()

    torch.testing.assert_close(run(device), run("cpu"))

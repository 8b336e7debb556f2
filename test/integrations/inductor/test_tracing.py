"""What needs no code generation: `aot_eager`, fake tensors and `torch.export`."""

import copy
import io

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode

from openreg._testing import record_launches


class Model(nn.Module):
    """Has the layers that core treats differently on a device."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv1d(4, 4, 3, padding=1)
        self.norm = nn.BatchNorm1d(4)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.cell = nn.LSTMCell(8, 8)
        self.last = nn.RMSNorm(8)

    def forward(self, x):
        x = self.norm(self.convolution(x))
        x = self.attention(x, x, x, need_weights=False)[0]
        return self.last(self.cell(x.mean(1))[0]) + torch.arange(8, device=x.device)


@pytest.fixture
def model():
    torch.manual_seed(0)
    return Model()


@pytest.mark.needs("composed")
def test_aot_eager_gives_the_cpus_gradients(model):
    x = torch.randn(3, 4, 8)
    on_device = copy.deepcopy(model).to("openreg:1")
    result = torch.compile(on_device, backend="aot_eager", fullgraph=True)(x.to("openreg:1"))
    expected = model(x)
    torch.autograd.backward([result.sin().sum(), expected.sin().sum()])
    torch.testing.assert_close(
        [result, *(p.grad for p in on_device.parameters()), *on_device.buffers()],
        [expected, *(p.grad for p in model.parameters()), *model.buffers()],
        check_device=False,
        rtol=1e-4,
        atol=1e-4,
    )


@pytest.mark.needs("composed")
def test_fake_tensors_take_no_memory_and_run_nothing():
    with FakeTensorMode():
        with torch.device("openreg"):
            # In training, torch really counts batch norm's batches, as it does any constant.
            model, x = Model().eval(), torch.randn(2**40, 4, 8)
        with record_launches() as launches:
            result = model(x)
            result.sum().backward()
        with pytest.raises(RuntimeError, match="device"):
            x + x.to("openreg:1")
    assert launches == []
    assert result.shape == (2**40, 8)
    assert result.device == model.cell.weight_hh.grad.device == torch.device("openreg:0")


@pytest.mark.needs("composed")
@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_is_saved_and_runs_other_shapes(model, strict):
    x = torch.randn(5, 4, 8)
    expected = model.eval()(x)
    program = torch.export.export(
        model.to("openreg"),
        (x[:3].to("openreg"),),
        dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}],
        strict=strict,
    )
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    for each in (torch.export.load(file), program.run_decompositions()):
        result = each.module()(x.to("openreg"))
        assert result.device.type == "openreg"
        torch.testing.assert_close(result.cpu(), expected)


def convolve(x, weight):
    leaves = [each.contiguous(memory_format=torch.channels_last) for each in (x, weight)]
    result = torch.conv2d(*(each.requires_grad_() for each in leaves))
    return result, *torch.autograd.grad(result, leaves, torch.ones_like(result))


def fill_bags(x, weight):
    indices = torch.zeros(4, dtype=torch.long, device=x.device)
    table = weight.flatten(1)
    return (
        *torch.embedding_bag(table, indices, indices[:2]),
        *torch.embedding_bag(table.requires_grad_(), indices, indices[:2]),
    )


@pytest.mark.parametrize(
    "function", [convolve, fill_bags, lambda x, weight: [x.nonzero_static(size=3)]]
)
def test_fake_tensors_predict_the_real_layout(function):
    def layouts():
        x, weight = (torch.ones(2, 4, size, size, device="openreg:1") for size in (5, 3))
        return [(each.shape, each.stride(), each.device) for each in function(x, weight)]

    with FakeTensorMode():
        predicted = layouts()
    assert predicted == layouts()

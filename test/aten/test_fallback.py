import copy

import pytest
import torch
from torch import nn

import openreg
from openreg._testing import fallback_mode, record_launches

pytestmark = pytest.mark.usefixtures("fallback")


def assert_same_as_cpu(program):
    """`program(device)` returns tensors, which must be on that device and bit-identical."""
    torch.manual_seed(0)
    actual = program("openreg:1")
    torch.manual_seed(0)
    expected = program("cpu")
    assert all(t.device == torch.device("openreg:1") for t in actual)
    assert [t.stride() for t in actual] == [t.stride() for t in expected]
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_device=False)


def test_outputs_are_resized():
    def program(device):
        x = torch.randn(4, 4, device=device)
        base = torch.arange(40.0, device=device)
        small = torch.arange(3.0, device=device)
        with pytest.warns(UserWarning, match="resized"):
            outs = [torch.sin(x, out=base[2:5]), torch.cos(x, out=small[1:])]
        return [x.abs(), x.isfinite(), torch.tan(x, out=x.new_empty(0)), *outs, base, small]

    assert_same_as_cpu(program)


def test_lists_of_tensors():
    def program(device):
        xs = [torch.randn(3, 2, device=device) for _ in range(40)]
        torch._foreach_add_(xs, xs[::-1])
        index = torch.tensor([1, 0], device=device)
        return [torch.cat(xs + xs), xs[0][:, index], torch.triu_indices(3, 3, device=device)]

    assert_same_as_cpu(program)


@pytest.mark.filterwarnings("ignore:Use of masked_fill_ on expanded")
def test_writes_through_views_reach_the_base():
    def program(device):
        base = torch.randn(6, 6, device=device)
        base.as_strided((2, 2), (12, 2), 1).sin_()
        base.unfold(0, 2, 3).cos_()
        base[:2].t().normal_()
        base[2:4].t().addcdiv_(base[:2].t(), base[4:].t())
        base[5, :1].expand(3).masked_fill_(torch.tensor([True], device=device), 7)
        torch.empty(0, device=device).set_(base.untyped_storage(), 30, (2,), (3,)).exp_()
        return [base]

    assert_same_as_cpu(program)


def test_overlap_checks_fire():
    x = torch.arange(4.0, device="openreg")
    with pytest.raises(RuntimeError, match="single memory location"):
        torch.sin(x[:-1], out=x[1:])
    assert x.tolist() == [0, 1, 2, 3]


def test_conjugate_and_negative_bits():
    def program(device):
        z = torch.randn(3, 3, dtype=torch.complex64, device=device)
        return [torch.bmm(z.conj()[None], z.mH[None]), z[0].conj().dot(z[1]), z.conj().imag.sin()]

    assert_same_as_cpu(program)


@pytest.mark.parametrize("layer", [nn.BatchNorm2d, nn.InstanceNorm2d])
def test_running_statistics_move(layer):
    def program(device):
        norm = layer(3, track_running_stats=True).to(device)
        x = torch.randn(4, 3, 5, 5, device=device)
        norm(x + 2)
        return [norm.running_mean, norm.running_var, norm.eval()(x)]

    assert_same_as_cpu(program)


@pytest.mark.parametrize("layer", [nn.Conv2d, nn.ConvTranspose2d])
def test_convolution(layer):
    def program(device):
        conv = layer(4, 6, 3, groups=2).to(device)
        x = torch.randn(2, 4, 9, 9).to(device).requires_grad_()
        y = conv(x)
        return [y, *torch.autograd.grad(y.sin().sum(), [x, *conv.parameters()])]

    assert_same_as_cpu(program)


def test_moving_a_model_keeps_its_parameters_and_their_ties():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    weight = model[1].weight = model[0].weight
    expected = copy.deepcopy(weight)
    for device in ("openreg:0", "openreg:1", "cpu"):
        model.to(device)
        assert model[0].weight is model[1].weight is weight
        assert weight.device == torch.device(device)
        assert torch.equal(weight.cpu(), expected)


def test_scratch_space_stays_out_of_the_statistics():
    x, weight = torch.randn(8, 16, 32, 32).to("openreg"), torch.randn(16, 16, 3, 3).to("openreg")
    torch.openreg.empty_cache()
    allocated, reserved = torch.openreg.memory_allocated(), torch.openreg.memory_reserved()
    torch.openreg.reset_peak_memory_stats()
    y = nn.functional.conv2d(x, weight, padding=1)
    assert torch.openreg.max_memory_allocated() == allocated + y.nbytes
    del y
    torch.openreg.empty_cache()
    assert torch.openreg.memory_allocated() == allocated
    assert torch.openreg.memory_reserved() == reserved


def test_cpu_autocast_does_not_reach_the_device():
    x = torch.randn(1, 3, 3).to("openreg")
    with torch.autocast("cpu"):
        assert torch.linalg.matrix_exp(x @ x).dtype == torch.float32


def test_calls_are_counted_and_pass_the_launch_point():
    x = torch.ones(2).to("openreg")
    before = openreg.fallback_counts().get("aten::atan2.out", 0)
    with record_launches() as launches:
        torch.atan2(x, x, out=x)
    assert openreg.fallback_counts()["aten::atan2.out"] == before + 1
    assert [(each.op, each.reads, each.writes) for each in launches if each.kind == "fallback"] == [
        ("aten::atan2.out", 2, 1)
    ]


def test_error_mode_names_the_operator():
    x = torch.ones(2).to("openreg")
    with fallback_mode("error"), pytest.raises(NotImplementedError, match="aten::erfinv_"):
        x.erfinv_()
    assert x.tolist() == [1, 1]


def test_an_operator_without_a_cpu_kernel_says_so():
    x = torch.ones(1, 1, 2, 2).to("openreg")
    with pytest.raises(NotImplementedError, match=r"cudnn_grid_sampler has .* kernel for the CPU"):
        torch.cudnn_grid_sampler(x, x)


def test_warn_mode_warns_once_for_each_operator(fallback):
    # An operator for each run of this test, since the first warning is the last.
    name = {"allow": "special_airy_ai", "copy": "special_bessel_j0"}[fallback]
    op = getattr(torch._C._special, name)
    x = torch.zeros(2)
    with fallback_mode("warn"), pytest.warns(UserWarning, match=f"aten::{name}") as caught:
        assert torch.equal(op(op(x.to("openreg"))).cpu(), op(op(x)))
    assert len(caught) == 1


def test_a_kernel_that_keeps_its_result_or_its_argument():
    kept = []

    def kernel(x):
        kept.extend([x, x + 1])
        return kept[-1]

    with torch.library._scoped_library("keeper", "FRAGMENT") as library:
        library.define("op(Tensor x) -> Tensor")
        library.impl("op", kernel, "CPU")
        torch.ops.keeper.op(torch.zeros(2).to("openreg")).sin_()
    torch.full((2,), 9.0).to("openreg")  # Would reuse the argument's block.
    assert [t.tolist() for t in kept] == [[0, 0], [1, 1]]

"""What every native operator gets from its generated wrapper and from the stream."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

from openreg._testing import fallback_mode, hold, record_launches


def test_out_is_resized_and_restrided_only_if_it_does_not_fit(same_as_cpu):
    a = torch.randn(4, 3).t()
    same_as_cpu(lambda a, out: torch.add(a, a, out=out), a, torch.empty(0))
    same_as_cpu(lambda a, out: torch.add(a, a, out=out), a, torch.empty(3, 8)[:, ::2])
    with pytest.warns(UserWarning, match="An output with one or more elements was resized"):
        torch.neg(a.to("openreg"), out=torch.empty(2, device="openreg"))


def test_out_and_in_place_convert_the_result(same_as_cpu):
    a, b = torch.randn(71), torch.randn(71, dtype=torch.float64)
    same_as_cpu(lambda a, out: torch.mul(a, a, out=out), a, b)
    same_as_cpu(lambda a, b: a.add_(b), a, b)


def test_several_outputs_are_resized(same_as_cpu):
    outputs = torch.empty(0), torch.empty(0, dtype=torch.int64)
    same_as_cpu(lambda t, *out: tuple(torch.max(t, -1, out=out)), torch.randn(3, 4), *outputs)


@pytest.mark.parametrize("other", ["cpu", "openreg:1"])
@pytest.mark.parametrize("op", [torch.add, torch.mm, F.mse_loss])
def test_devices_may_not_mix(op, other):
    with pytest.raises(RuntimeError, match=f"same device.*{other}"):
        op(torch.ones(2, 2, device="openreg:0"), torch.ones(2, 2, device=other))


def test_a_kernel_runs_on_the_current_stream_of_its_tensors_device():
    tensor = torch.ones(2, device="openreg:1")
    stream = torch.openreg.Stream("openreg:1")
    stream.wait_stream(torch.openreg.current_stream(1))
    with stream, torch.openreg.device(0), record_launches() as launches:
        result = tensor + tensor
        assert torch.openreg.current_device() == 0
    assert result.device == tensor.device
    assert launches == [("aten::add", "kernel", stream, 2, 1)]


def test_kernels_outlive_their_arguments():
    def compute(x, weight):
        scale = torch.tensor(0.5)
        hidden = torch.addmm(weight[0], x * scale, weight.t()).relu().softmax(0).softmax(1)
        scale.fill_(100)  # A CPU scalar was read by the call.
        values, indices = (hidden @ weight).neg().abs().max(1)
        return F.mse_loss(values + indices, values.reciprocal().zero_()), hidden.sum(0)

    torch.manual_seed(0)
    args = torch.randn(9, 20), torch.randn(20, 20)
    on_device = [arg.to("openreg") for arg in args]
    stream = torch.openreg.current_stream()
    with fallback_mode("error"), hold(stream):
        results = compute(*on_device)
        del on_device
        assert not stream.query()
    torch.testing.assert_close([r.cpu() for r in results], list(compute(*args)), rtol=0, atol=0)


@pytest.mark.parametrize("op", [torch.neg, torch.sum, lambda t: t @ t, lambda t: t.softmax(0)])
def test_a_tensor_without_its_memory_is_refused(op):
    tensor = torch.ones(4, 4, device="openreg")
    tensor.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError):
        op(tensor)


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("options", [{}, {"momentum": 0.9, "weight_decay": 0.01, "nesterov": True}])
def test_an_mlp_trains_on_native_kernels_alone(foreach, options):
    def train(device):
        torch.manual_seed(0)
        with torch.device(device):
            model = torch.nn.Sequential(
                torch.nn.Linear(20, 50), torch.nn.ReLU(), torch.nn.Linear(50, 3)
            )
            x, y = torch.rand(32, 20), torch.rand(32, 3)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05, foreach=foreach, **options)
        losses = []
        for step in range(10):
            optimizer.zero_grad(set_to_none=step % 2 == 0)
            loss = F.mse_loss(model(x), y)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        assert losses[-1] < losses[0]
        return losses, [parameter.cpu() for parameter in model.parameters()]

    with fallback_mode("error"):
        torch.testing.assert_close(train("openreg"), train("cpu"), rtol=0, atol=0)


@pytest.mark.parametrize("capability", ["default", "avx2"])
def test_kernels_for_narrower_instruction_sets(capability, monkeypatch, request):
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("this host has only one set of kernels")
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", capability)
    files = [
        request.path.with_name(f"test_{n}.py") for n in ("elementwise", "reductions", "uniform")
    ]
    subprocess.run([sys.executable, "-m", "pytest", "-q", *files], check=True)

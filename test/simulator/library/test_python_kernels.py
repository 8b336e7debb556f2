import logging
import traceback

import numpy as np
import pytest
import torch

import openreg
from openreg._testing import fallback_mode, record_launches
from openreg.library import custom_op, kernel

aten = torch.ops.aten


def on_device(*values):
    return torch.tensor(values, dtype=torch.float32, device="openreg:1")


@pytest.mark.correct_program
def test_a_kernel_serves_until_it_is_removed(fallback):
    @kernel("aten::sin")
    def negated(x):
        assert x.device.type == "cpu"
        return torch.from_numpy(-np.sin(x.numpy()))

    x = on_device(1, 2).requires_grad_()
    with negated, record_launches() as launches, fallback_mode("error"):
        y = x.sin()
    assert [(launch.op, launch.reads) for launch in launches] == [("aten::sin", 1)]
    assert y.device == x.device
    torch.testing.assert_close(y, -x.sin())
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], x.cos())
    negated.remove()


def test_kernels_stack_over_a_native_one(recwarn):
    x = on_device(3)
    with kernel(aten.add.Tensor)(lambda a, b, *, alpha: a - alpha * b) as first:
        assert torch.add(x, 1, alpha=2).item() == 1
        with kernel("add.Tensor")(lambda a, b, *, alpha: a * b):
            first.remove()
            assert (x + x).item() == 9
    assert (x + x).item() == 6
    assert not recwarn


def test_writes_and_resizes_reach_the_device(fallback):
    def cos_(x):
        x.numpy()[:] = 7

    x, out = on_device(1, 2, 3), on_device()
    with kernel(aten.cos_)(cos_), kernel(aten.cos.out)(lambda x, *, out: torch.neg(x, out=out)):
        view = x[1:]
        assert view.cos_() is view
        assert torch.cos(x, out=out) is out
    assert (x.tolist(), out.tolist()) == ([1, 7, 7], [-1, -7, -7])


def test_a_result_is_never_a_view_of_an_argument():
    x = on_device(1)
    with kernel(aten.sin)(lambda x: x):
        x.sin().zero_()
    assert x.item() == 1


def test_it_works_under_a_default_device():
    with kernel(aten.sin_)(lambda x: x.copy_(torch.ones(1))), torch.device("openreg"):
        assert torch.zeros(1).sin_().item() == 1


@pytest.mark.parametrize("device", ["cpu", "openreg"])
def test_a_custom_operators_kernel_passes_opcheck(device):
    @custom_op(backward=lambda ctx, grad: 2 * grad)
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    calls = []
    with kernel(twice)(lambda x: calls.append(x.device.type) or x + x):
        results = torch.library.opcheck(twice, (torch.randn(3, device=device, requires_grad=True),))
    assert set(results.values()) == {"SUCCESS"}
    assert set(calls) == ({"cpu"} if device == "openreg" else set())


def test_an_exception_keeps_its_traceback():
    def broken(*args, **kwargs):
        raise KeyError("in the kernel")

    x = on_device(1).requires_grad_()
    y = x.sin()
    for registration in (
        lambda: kernel(aten.cos)(broken),
        lambda: openreg.library.fallback(broken),
    ):
        for call in (x.cos, lambda: y.backward(retain_graph=True)):
            with registration(), pytest.raises(KeyError, match="in the kernel") as caught:
                call()
            assert traceback.extract_tb(caught.tb)[-1].name == "broken"


@pytest.mark.needs("sanitizer")
def test_the_sanitizer_sees_a_kernel():
    with kernel(aten.sin)(torch.sin), pytest.raises(openreg.HazardError), openreg.sanitize():
        x = torch.ones(2, device="openreg")
        with torch.openreg.Stream():
            x.sin()


@pytest.mark.parametrize(
    ("op", "function", "call", "error", "message"),
    [
        (aten.sin, lambda x: None, torch.sin, TypeError, "returned NoneType for Tensor"),
        (aten.sin, lambda x: x.numpy(), torch.sin, TypeError, "returned numpy.ndarray"),
        (aten.sin, lambda x: x.to("openreg"), torch.sin, RuntimeError, "must return CPU tensors"),
        (aten.sin_, torch.sin, torch.sin_, RuntimeError, "must write its argument"),
        (aten.frexp.Tensor, lambda x: x, torch.frexp, TypeError, "must return 2 values"),
        (aten.dot, torch.dot, lambda x: x.dot(x.cpu()), RuntimeError, "on the same device"),
    ],
)
def test_a_wrong_result_is_an_error(op, function, call, error, message):
    with kernel(op)(function), pytest.raises(error, match=message):
        call(on_device(1))


@pytest.mark.parametrize(
    ("op", "error", "message"),
    [
        ("aten::sine", ValueError, "no operator"),
        (aten.add, ValueError, "Name one overload.*aten::add.Tensor"),
        ("aten::linear", ValueError, "built from other operators"),
        (aten.copy_, ValueError, "runtime"),
        (torch.sin, TypeError, "Expected an operator"),
    ],
)
def test_a_wrong_operator_is_an_error(op, error, message):
    with pytest.raises(error, match=message):
        kernel(op)


def test_a_python_fallback_trains_a_model(fallback):
    seen = set()

    def trace(op, *args, **kwargs):
        seen.add(op)
        return op(*args, **kwargs)

    def gradients(device):
        torch.manual_seed(0)
        layer = torch.nn.TransformerEncoderLayer(8, 2, 16).to(device)
        x = torch.randn(3, 2, 8).to(device)
        torch.manual_seed(1)
        loss = (
            (layer(x) % 0.7 + torch.arange(8, device=device)).cumsum(0, dtype=torch.double).mean()
        )
        return torch.autograd.grad(loss, list(layer.parameters()))

    with openreg.library.fallback(trace):
        actual = gradients("openreg")
    torch.testing.assert_close(actual, gradients("cpu"), check_device=False)
    assert aten.native_layer_norm_backward.default in seen
    assert aten.mm.default not in seen  # It has a native kernel.
    seen.clear()
    on_device(1).sin()
    assert not seen


def test_a_fallback_may_use_the_device():
    with openreg.library.fallback(lambda op, x: op(x.to("openreg")).cpu() + 1):
        assert on_device(0).cos().item() == 2


def test_the_logger_shows_kernels_allocations_and_frees(caplog):
    x = on_device(1)
    with caplog.at_level(logging.DEBUG, logger="openreg"):
        pointer = hex(x.sin().data_ptr())
        x.mul_(x)
    x.cos()
    assert caplog.messages == [
        "host kernel aten::sin on openreg:1, stream 0",
        f"allocate 4 bytes at {pointer} on openreg:1",
        f"free {pointer}",
        "kernel aten::mul on openreg:1, stream 0",
    ]

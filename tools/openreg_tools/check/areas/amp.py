"""Autocast and the gradient scaler."""

import copy
from typing import Any

import torch
import torch.nn.functional as F

from openreg_tools.check.registry import check
from openreg_tools.check.testing import dtype_named, equal, raises, second_device

HALVES = ["float16", "bfloat16"]


@check(HALVES)
def products_run_in_low_precision(device: torch.device, half: str) -> None:
    dtype = dtype_named(half)
    x = torch.arange(9.0, device=device).view(3, 3).requires_grad_()
    with torch.autocast(device.type, dtype):
        y = x @ x
        equal(y.dtype, dtype)
        equal(y.relu().dtype, dtype)
        equal(F.linear(x, x).dtype, dtype)
        equal(F.conv1d(x[None], x[..., None]).dtype, dtype)
        with torch.autocast(device.type, enabled=False):
            equal((x @ x).dtype, torch.float32)
    equal(y, (x.cpu() @ x.cpu()).to(dtype))
    equal(torch.autograd.grad(y.sum(), x)[0].dtype, torch.float32)


@check(HALVES)
def sensitive_operators_run_in_float32(device: torch.device, half: str) -> None:
    x = torch.rand(3, 3).to(device, dtype_named(half))
    with torch.autocast(device.type, x.dtype):
        results = {
            "exp": x.exp(),
            "sum": x.sum(),
            "softmax": x.softmax(0),
            "layer_norm": F.layer_norm(x, [3]),
            "mse_loss": F.mse_loss(x, x),
            "atan2 of two dtypes": torch.atan2(x, x.float()),
        }
    for name, result in results.items():
        assert result.dtype == torch.float32, f"{name} ran in {result.dtype}"


@check(HALVES)
def binary_cross_entropy_is_refused(device: torch.device, half: str) -> None:
    x = torch.rand(3).to(device)
    with torch.autocast(device.type, dtype_named(half)), raises(RuntimeError, "unsafe to autocast"):
        F.binary_cross_entropy(x, x)


@check(HALVES, ["as-given", "cast-inputs"])
def a_custom_function_runs_backward_as_it_ran_forward(
    device: torch.device, half: str, inputs: str
) -> None:
    dtype, cast_inputs = dtype_named(half), torch.float32 if inputs == "cast-inputs" else None
    seen = []

    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(x)
        seen.append((torch.is_autocast_enabled(device.type), (x @ x).dtype))
        return x @ x

    def backward(ctx: Any, grad: torch.Tensor) -> Any:
        (x,) = ctx.saved_tensors
        seen.append((torch.is_autocast_enabled(device.type), (x @ x).dtype))
        return grad @ x.T + x.T @ grad

    wrapped_forward = torch.amp.custom_fwd(
        forward, device_type=device.type, cast_inputs=cast_inputs
    )
    wrapped_backward = torch.amp.custom_bwd(backward, device_type=device.type)

    class Square(torch.autograd.Function):
        forward = staticmethod(wrapped_forward)
        backward = staticmethod(wrapped_backward)

    x = torch.tensor([[1.0, 2], [3, 4]], device=device, requires_grad=True)
    with torch.autocast(device.type, dtype):
        y = Square.apply(x.to(dtype) if cast_inputs else x)
    y.sum().backward()
    equal(seen, [(cast_inputs is None, cast_inputs or dtype)] * 2)
    equal(x.grad, [[7, 11], [9, 13]])


@check(["SGD", "Adam", "AdamW", "Adagrad"], ["loop", "foreach", "fused"])
def a_step_that_overflows_is_skipped(device: torch.device, name: str, implementation: str) -> None:
    initial, x = torch.nn.Linear(4, 3), torch.arange(20.0).view(5, 4)
    options = {"foreach": False} if implementation == "loop" else {implementation: True}

    def train(device_type: str) -> list[torch.Tensor]:
        model = copy.deepcopy(initial).to(device_type)
        optimizer = getattr(torch.optim, name)(model.parameters(), lr=0.1, **options)
        scaler = torch.amp.GradScaler(device_type, init_scale=4.0, growth_interval=2)
        weights, scales = [], []
        for boost in (1, 1e5, 2, -1):  # The second step's gradients do not fit in float16.
            optimizer.zero_grad()
            with torch.autocast(device_type, torch.float16):
                output = model(x.to(device_type))
            equal(output.dtype, torch.float16)
            scaler.scale(output.float().sum() * boost).backward()
            scaler.step(optimizer)
            scaler.update()
            weights.append(model.weight.detach().to("cpu", copy=True))
            scales.append(scaler.get_scale())
        assert torch.equal(weights[1], weights[0]), "The step that overflowed was taken"
        equal(scales, [4, 2, 2, 4])
        return weights

    torch.testing.assert_close(train(device.type), train("cpu"))


@check()
def an_overflow_on_one_device_skips_the_step_on_both(device: torch.device) -> None:
    places = device, second_device(device)
    weights = [torch.ones(2, device=place, requires_grad=True) for place in places]
    optimizer, scaler = torch.optim.AdamW(weights, fused=True), torch.amp.GradScaler(device.type)
    scaler.scale(weights[0].sum() + (weights[1].sum() * torch.inf).to(device)).backward()
    scaler.step(optimizer)
    scaler.update()
    equal([weight.tolist() for weight in weights], [[1, 1], [1, 1]])
    equal(scaler.get_scale(), 2**15)


@check()
def gradients_can_be_unscaled_and_the_scale_restored(device: torch.device) -> None:
    weight = torch.ones(2, device=device, requires_grad=True)
    optimizer, scaler = torch.optim.SGD([weight], lr=1), torch.amp.GradScaler(device.type, 8.0)
    scaler.scale((weight * 3).sum()).backward()
    equal(weight.grad, [24, 24])
    scaler.unscale_(optimizer)
    equal(weight.grad, [3, 3])
    torch.nn.utils.clip_grad_value_([weight], 2)
    scaler.step(optimizer)
    scaler.update()
    equal(weight, [-1, -1])
    restored = torch.amp.GradScaler(device.type)
    restored.load_state_dict(scaler.state_dict())
    equal(restored.scale(torch.ones((), device=device)).item(), 8)

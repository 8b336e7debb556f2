"""The backward pass: its threads and streams, and every operator's gradient."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from openreg_tools.check.registry import check
from openreg_tools.check.testing import dtype_named, equal, last_device, matches_cpu, second_device


@check()
def gradients_accumulate_on_the_device(device: torch.device) -> None:
    x = torch.arange(3.0, device=device, requires_grad=True)
    for _ in range(2):
        x.square().sum().backward()
    assert x.grad is not None
    equal(x.grad.device, device)
    equal(x.grad, [0, 4, 8])


@check(["cpu", "other-device"])
def gradients_flow_back_through_a_move(device: torch.device, where: str) -> None:
    home = torch.device("cpu") if where == "cpu" else second_device(device)
    x = torch.arange(3.0, device=home, requires_grad=True)
    x.to(device).square().to(home).sum().backward()
    assert x.grad is not None
    equal(x.grad.device, home)
    equal(x.grad, [0, 2, 4])


@check()
def backward_works_from_a_thread_that_never_chose_a_device(device: torch.device) -> None:
    x = torch.arange(3.0, device=last_device(device), requires_grad=True)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(x.square().sum().backward).result()
    equal(x.grad, [0, 2, 4])


@check(["first-device", "last-device"], step="streams")
def backward_runs_on_the_stream_of_the_forward(device: torch.device, which: str) -> None:
    device = device if which == "first-device" else last_device(device)
    seen = []
    with torch.Stream(device) as side:
        x = torch.arange(3.0, device=device.type, requires_grad=True)
        y = x.square()
        y.register_hook(lambda _: seen.append(torch.accelerator.current_stream()))
        loss = y.sum()
    torch.accelerator.current_stream(device).wait_stream(side)
    loss.backward()
    equal(seen, [side])
    equal(x.grad, [0, 2, 4])


@check(["float32", "complex64"])
def backward_handles_a_zero_tensor_without_storage(device: torch.device, dtype: str) -> None:
    x = torch.tensor([-2, 0, 3], dtype=dtype_named(dtype), requires_grad=True)
    matches_cpu(device, lambda x: (x.sgn() * x).abs(), x)


@check()
def backward_follows_a_write_into_a_view(device: torch.device) -> None:
    def scale_a_column(x: torch.Tensor) -> torch.Tensor:
        y = x.clone()
        y[:, 1].mul_(3)
        return y

    matches_cpu(device, scale_a_column, torch.randn(3, 3, requires_grad=True))


@check()
def second_derivatives_match_the_cpu(device: torch.device) -> None:
    def slope(x: torch.Tensor) -> Any:
        return torch.autograd.grad((x @ x).tanh().sum(), x, create_graph=True)

    matches_cpu(device, slope, torch.randn(3, 3, requires_grad=True))


@check()
def forward_mode_and_vmap_match_the_cpu(device: torch.device) -> None:
    matches_cpu(device, torch.func.jacfwd(lambda x: x.softmax(0) * x), torch.randn(4))


@check()
def a_custom_function_runs_its_backward(device: torch.device) -> None:
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
            ctx.save_for_backward(x)
            return x.view_as(x)

        @staticmethod
        def backward(ctx: Any, *grads: torch.Tensor) -> Any:
            return -grads[0] * ctx.saved_tensors[0]

    matches_cpu(device, Reverse.apply, torch.randn(4, requires_grad=True))


@check(database="gradients", quick=lambda name, dtype: dtype == "float32", step="fallback")
def opinfo(device: torch.device, name: str, dtype: str) -> None:
    from openreg_tools.check import sweeps

    sweeps.gradients(device, name, dtype_named(dtype), samples=3)

"""`torch.compile`, stage by stage: Dynamo, then AOTAutograd, then Inductor."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from openreg_tools.check.registry import check
from openreg_tools.check.testing import equal, last_device, matches_cpu


def compiled(function: Callable[..., Any], backend: str, **options: Any) -> Callable[..., Any]:
    """Compiles `function` for the device, and leaves it as it is for the CPU."""
    torch.compiler.reset()
    if backend == "inductor":  # A graph in the cache may come from an older build of the backend.
        options["options"] = {"fx_graph_cache": False}
    on_device = torch.compile(function, backend=backend, fullgraph=True, **options)
    return lambda x, *rest: (function if x.is_cpu else on_device)(x, *rest)


BACKENDS = ["eager", "aot_eager", "inductor"]


def needs_no_compiler(backend: str) -> bool:
    return backend != "inductor"


@check(BACKENDS, quick=needs_no_compiler)
def values_and_gradients_match_the_cpu(device: torch.device, backend: str) -> None:
    def layer(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return F.gelu(x @ weight).softmax(-1) + torch.arange(5, device=x.device)

    x, weight = torch.randn(3, 4, requires_grad=True), torch.randn(4, 5, requires_grad=True)
    matches_cpu(device, compiled(layer, backend), x, weight)


@check(BACKENDS, quick=needs_no_compiler)
def a_write_to_an_input_is_kept(device: torch.device, backend: str) -> None:
    def update(x: torch.Tensor) -> torch.Tensor:
        x[:, 1].mul_(2)
        return x.t() + 1

    matches_cpu(device, compiled(update, backend), torch.randn(3, 4))


@check(BACKENDS, quick=needs_no_compiler)
def shapes_may_be_dynamic(device: torch.device, backend: str) -> None:
    function = compiled(lambda x: (x * 2).sum(0), backend, dynamic=True)
    for rows in (3, 17):
        matches_cpu(device, function, torch.randn(rows, 4))


@check(BACKENDS, quick=needs_no_compiler)
def results_stay_on_the_device_of_the_inputs(device: torch.device, backend: str) -> None:
    function = compiled(lambda x: x + 1, backend)
    for place in (device, last_device(device)):
        result = function(torch.arange(3.0).to(place))
        equal(result.device, place)
        equal(result, [1, 2, 3])


@check(["eager", "aot_eager"])
def autocast_is_traced(device: torch.device, backend: str) -> None:
    def square(x: torch.Tensor) -> torch.Tensor:
        with torch.autocast(x.device.type, torch.bfloat16):
            return x @ x

    matches_cpu(device, compiled(square, backend), torch.arange(4.0).view(2, 2))

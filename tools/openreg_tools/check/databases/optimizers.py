"""The optimizer database: the configurations of an implementation against the CPU."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from openreg_tools.check.arguments import with_gaps
from openreg_tools.check.comparison import Call, Comparison, Harness
from openreg_tools.check.databases.sources import generate, implementations, pick

_STEPS = 3
_SCALARS = ("step", "mu_product", "t")  # State that may be kept on the CPU.


def _trainer(info: Any, options: dict[str, Any]) -> Callable[..., Any]:
    def train(parameters: list[torch.Tensor], targets: list[torch.Tensor]) -> Any:
        # A learning rate that is a tensor stays on the CPU, as CUDA allows.
        optimizer = info.optim_cls(parameters, **copy.deepcopy(options))

        def closure() -> Any:
            errors = [p.detach() - target for p, target in zip(parameters, targets, strict=True)]
            for parameter, error in zip(parameters, errors, strict=True):
                parameter.grad = error.to_sparse() if info.only_supports_sparse_grads else error
            return sum(error.abs().square().sum() for error in errors) / 2

        for _ in range(_STEPS):
            optimizer.step(closure)
        return [
            {key: float(value) if key in _SCALARS else value for key, value in state.items()}
            for state in optimizer.state.values()
        ]

    return train


def compare(
    harness: Harness, info: Any, implementation: str, dtype: torch.dtype, count: int | None = None
) -> Comparison:
    generator = torch.Generator().manual_seed(0)
    shapes = [(5, 7), (33, 2), (1, 1)]
    parameters, targets = (
        [torch.randn(shape, dtype=dtype, generator=generator) for shape in shapes] for _ in range(2)
    )
    if implementation != "fused":  # Fused kernels want dense parameters.
        parameters[1] = with_gaps(parameters[1])
    inputs = list(enumerate(generate(info.optim_inputs_func, "cpu", dtype)))
    found = Comparison()
    for index, each in pick(inputs, count, info.name):
        options = each.kwargs | implementations(info)[implementation]
        call = Call(each.desc, _trainer(info, options), (parameters, targets))
        expected = harness.reference(call)
        assert expected.error is None or dtype != torch.float32, f"the CPU refuses {call.label}"
        found += harness.compare(call, index, expected=expected)
    return found

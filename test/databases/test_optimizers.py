"""The optimizer database: every configuration of every implementation against the CPU."""

import copy

import pytest
import torch

from .arguments import CPU, with_gaps
from .comparison import Call, assert_none, device_for, differences, observe
from .sources import dtype_name, generate, optim_db, pick

STEPS = 3
SCALARS = ("step", "mu_product", "t")  # State that may be kept on the CPU.
DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.complex64)


def implementations(info):
    """By name, the flags that choose each. The default depends on the device, so none is left."""
    flags = [flag for flag in ("foreach", "fused") if flag in info.supported_impls]
    off = dict.fromkeys(flags, False)
    return {"loop": off} | {flag: off | {flag: True} for flag in flags}


def trainer(info, options):
    def train(parameters, targets):
        # A learning rate that is a tensor stays on the CPU, as CUDA allows.
        optimizer = info.optim_cls(parameters, **copy.deepcopy(options))

        def closure():
            errors = [p.detach() - target for p, target in zip(parameters, targets, strict=True)]
            for parameter, error in zip(parameters, errors, strict=True):
                parameter.grad = error.to_sparse() if info.only_supports_sparse_grads else error
            return sum(error.abs().square().sum() for error in errors) / 2

        for _ in range(STEPS):
            optimizer.step(closure)
        return [
            {key: float(value) if key in SCALARS else value for key, value in state.items()}
            for state in optimizer.state.values()
        ]

    return train


def compare(info, implementation, dtype, count=None):
    generator = torch.Generator().manual_seed(0)
    shapes = [(5, 7), (33, 2), (1, 1)]
    parameters, targets = (
        [torch.randn(shape, dtype=dtype, generator=generator) for shape in shapes] for _ in "ab"
    )
    if implementation != "fused":  # Fused kernels want dense parameters.
        parameters[1] = with_gaps(parameters[1])
    inputs = list(enumerate(generate(info.optim_inputs_func, "cpu", dtype)))
    found = []
    for index, each in pick(inputs, count or len(inputs), info.name):
        options = each.kwargs | implementations(info)[implementation]
        call = Call(each.desc, trainer(info, options), (parameters, targets))
        expected = observe(call, CPU)
        assert expected.error is None or dtype != torch.float32, f"the CPU refuses {call.label}"
        found += differences(call, device_for(index), expected=expected)
    return found


each_implementation = pytest.mark.parametrize(
    ("info", "implementation"),
    [
        pytest.param(info, name, id=f"{info.name}-{name}")
        for info in optim_db
        for name in implementations(info)
    ],
)


@each_implementation
def test_some_configurations_agree(info, implementation):
    assert_none(compare(info, implementation, torch.float32, count=3))


@pytest.mark.full
@pytest.mark.parametrize("dtype", DTYPES, ids=dtype_name)
@each_implementation
def test_all_configurations_agree(info, implementation, dtype):
    assert_none(compare(info, implementation, dtype))

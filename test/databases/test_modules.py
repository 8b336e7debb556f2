"""ModuleInfo: every module of `torch.nn` against the CPU, in training and in evaluation."""

import copy
import itertools

import pytest
import torch

from .arguments import CPU, map_tensors, with_gaps
from .comparison import (
    Call,
    assert_none,
    device_for,
    differences,
    gradients,
    observe,
    seed,
)
from .expectations import HALF_ON_THE_DEVICE_ONLY, HALVES, leeway_for, pin_options
from .sources import DTYPES, dtype_name, generate, module_db, pick

ONLY_THE_CPU_REFUSES = "raised None, but the CPU raised NotImplementedError"


def module_dtypes(info):
    """The database leaves out the half-precision dtypes, although most modules take them."""
    return [dtype for dtype in DTYPES if dtype in info.dtypes or dtype.is_floating_point]


def runner(module, *, backward):
    """A function that moves a copy of `module` to a device and runs it there."""

    def run(device, args, kwargs):
        moved = copy.deepcopy(module).to(device)
        seed()
        with torch.set_grad_enabled(backward):
            output = moved(*args, **kwargs)
        if isinstance(output, tuple) and isinstance(output[0], torch.nn.utils.rnn.PackedSequence):
            output = output[0].data, *output[1:]
        grads = gradients(output, (args, kwargs, list(moved.parameters())))
        return {
            "output": output,
            # Core gives both biases of a fused LSTM cell one tensor, which `.grad` would copy.
            "gradients": [None if grad is None else grad.clone() for grad in grads],
            "state": moved.state_dict(),
        }

    return run


def calls(info, dtype, training, count):
    inputs = generate(
        info.module_inputs_func, info, "cpu", dtype, requires_grad=True, training=training
    )
    inputs = [pair for pair in enumerate(inputs) if pair[1].forward_input is not None]
    for index, each in pick(inputs, count or len(inputs), f"{info.name} {training}"):
        seed()
        options = pin_options(each.constructor_input.kwargs, dtype)
        module = info.module_cls(*each.constructor_input.args, **options)
        module.to(dtype).train(training)
        label = f"input {index} ({each.desc}), training={training}"
        arguments = CPU, each.forward_input.args, each.forward_input.kwargs
        for form, run, given in (
            ("backward", runner(module, backward=True), arguments),
            ("with gaps", runner(module, backward=True), map_tensors(with_gaps, arguments)),
            ("no_grad", runner(module, backward=False), arguments),
        ):
            yield index, Call(f"{label}, {form}", run, given, requires_grad=True)


def compare(info, dtype, count=None):
    leeway = leeway_for(info.name, dtype)
    modes = (True, False) if info.train_and_eval_differ else (True,)
    found = []
    for index, call in itertools.chain(*(calls(info, dtype, mode, count) for mode in modes)):
        expected = observe(call, CPU, leeway)
        assert expected.error is None or dtype not in info.dtypes, f"the CPU refuses {call.label}"
        found += differences(call, device_for(index), leeway, expected)
    return found


@pytest.mark.parametrize("info", module_db, ids=lambda info: info.name)
def test_some_inputs_agree(info):
    assert_none(compare(info, torch.float32, count=2))


@pytest.mark.full
@pytest.mark.parametrize(
    ("info", "dtype"),
    [
        pytest.param(info, dtype, id=f"{info.name}-{dtype_name(dtype)}")
        for info in module_db
        for dtype in module_dtypes(info)
    ],
)
def test_all_inputs_agree(info, dtype):
    found = compare(info, dtype)
    if info.name in HALF_ON_THE_DEVICE_ONLY and dtype in HALVES:
        assert found, f"the CPU now takes {info.name} in {dtype}"
        assert_none([each for each in found if not each.what.startswith(ONLY_THE_CPU_REFUSES)])
        pytest.xfail("The CPU refuses this dtype. The device takes it, as CUDA does.")
    assert_none(found)

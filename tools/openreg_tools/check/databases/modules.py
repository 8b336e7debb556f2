"""ModuleInfo: a module of `torch.nn` against the CPU, in training and in evaluation."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch

from openreg_tools.check.arguments import CPU, map_tensors, with_gaps
from openreg_tools.check.comparison import Call, Comparison, Harness, gradients, seed
from openreg_tools.check.databases.expectations import pin_options, tolerance_for
from openreg_tools.check.databases.sources import generate, pick


def _runner(module: torch.nn.Module, *, backward: bool) -> Callable[..., Any]:
    """A function that moves a copy of `module` to a device and runs it there."""

    def run(device: torch.device, dtype: torch.dtype, args: Any, kwargs: Any) -> Any:
        moved = copy.deepcopy(module).to(dtype).to(device)  # A rerun on the CPU asks for float64.
        seed(device)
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


def _calls(
    info: Any, dtype: torch.dtype, training: bool, count: int | None
) -> Iterator[tuple[int, Call]]:
    inputs = generate(
        info.module_inputs_func, info, "cpu", dtype, requires_grad=True, training=training
    )
    inputs = [pair for pair in enumerate(inputs) if pair[1].forward_input is not None]
    for index, each in pick(inputs, count, f"{info.name} {training}"):
        seed(CPU)
        options = pin_options(each.constructor_input.kwargs, dtype)
        module = info.module_cls(*each.constructor_input.args, **options)
        module.to(dtype).train(training)
        label = f"input {index} ({each.desc}), training={training}"
        arguments = CPU, dtype, each.forward_input.args, each.forward_input.kwargs
        for form, run, given in (
            ("backward", _runner(module, backward=True), arguments),
            ("with gaps", _runner(module, backward=True), map_tensors(with_gaps, arguments)),
            ("no_grad", _runner(module, backward=False), arguments),
        ):
            yield index, Call(f"{label}, {form}", run, given, requires_grad=True)


def compare(
    harness: Harness, info: Any, dtype: torch.dtype, count: int | None = None
) -> Comparison:
    tolerance = tolerance_for(info.name, dtype)
    found = Comparison()
    for training in (True, False) if info.train_and_eval_differ else (True,):
        for index, call in _calls(info, dtype, training, count):
            expected = harness.reference(call, tolerance)
            if dtype in info.dtypes:
                assert expected.error is None, f"the CPU refuses {call.label}"
            found += harness.compare(call, index, tolerance, expected)
    return found

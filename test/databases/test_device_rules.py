"""Leaves each tensor of each sample behind in turn, on the CPU and on the other device.

The call must be refused, unless `allowed_mixing.py` says why CUDA takes it. With a GPU the sweep
runs on `cuda` too, which checks that table against the real thing.
"""

import dataclasses

import pytest
import torch

from . import expectations, forms
from .allowed_mixing import ALLOWANCES, CORE_REFUSALS, MISMATCH, Stray
from .arguments import CPU, Placed, map_tensors, tensors_in
from .comparison import observe
from .sources import OPERATORS, cpu_dtypes, foreach_op_db, samples_of

DEVICE_TYPES = ["openreg", "cuda"] if torch.cuda.is_available() else ["openreg"]


def valid_calls(op, samples):
    """Yields the name of the form, the call and the CPU's outcome."""
    for index, sample in enumerate(samples):
        call = expectations.pin_host_arguments(op, forms.functional(op, sample, index))
        plain = observe(call, CPU)
        if plain.error:
            continue
        yield "functional", call, plain
        others = dict(forms.input_forms(op, call))
        if op not in foreach_op_db:
            others |= forms.out_forms(op, call, plain.result, index)
        for name in ("in place", "out"):
            if name in others and not (outcome := observe(others[name], CPU)).error:
                yield name, others[name], outcome


def leave_behind(call, tensor, device):
    args, kwargs = map_tensors(
        lambda each: Placed(each, device) if each is tensor else each, (call.args, call.kwargs)
    )
    return dataclasses.replace(call, args=args, kwargs=kwargs)


def strays(form, call, elsewhere):
    """Yields each way to leave one tensor on one of the devices `elsewhere`, and that call."""
    tensors = {
        tensor: argument
        for argument, value in (*enumerate(call.args), *call.kwargs.items())
        for tensor in tensors_in(value)
    }
    if len(tensors) < 2:
        return
    empty_call = any(tensor.numel() == 0 for tensor in tensors)
    for tensor, argument in tensors.items():
        among_scalars = all(each.dim() == 0 for each in tensors if each is not tensor)
        for device in elsewhere:
            on_cpu, scalar = device == CPU, tensor.dim() == 0
            stray = Stray(form, argument, on_cpu, scalar, among_scalars, empty_call)
            yield stray, leave_behind(call, tensor, device)


def is_refusal(error, device_type):
    if device_type == "cuda":  # Its kernels word their own checks, or just assert.
        return error is not None
    return error is not None and bool(MISMATCH in error or CORE_REFUSALS.search(error))


def same_results(actual, expected):
    return all(
        torch.allclose(actual.values[path], value, equal_nan=True)
        for path, value in expected.values.items()
        if path.startswith("result")
    )


def sweep(op, device_type, samples):
    """Checks every stray, and returns the allowances that were needed."""
    device, other = torch.device(device_type, 0), torch.device(device_type, 1)
    elsewhere = [CPU, other][: torch.get_device_module(device_type).device_count()]
    allowances = [allowance for allowance in ALLOWANCES if allowance.names(op)]
    needed, problems = set(), []
    for form, call, expected in valid_calls(op, samples):
        for stray, mixed in strays(form, call, elsewhere):
            actual = observe(mixed, device)
            covering = [allowance for allowance in allowances if allowance.covers(stray)]
            if actual.error is None:
                needed.update(covering)
                if not covering:
                    problems.append(f"{call.label} accepts {stray}")
                elif device_type == "openreg" and not same_results(actual, expected):
                    problems.append(f"{call.label} gives other values than the CPU for {stray}")
            elif any(each.always for each in covering) or not is_refusal(actual.error, device_type):
                problems.append(f"{call.label} raises {actual.error} for {stray}")
    assert not problems, "\n".join(problems[:6])
    return needed


def all_samples(op):
    options = {"num_input_tensors": [2]} if op in foreach_op_db else {}
    return samples_of(op, cpu_dtypes(op)[0], **options)


def kind_of(sample):
    """All that the rules depend on."""
    tensors = tensors_in((sample.input, sample.args, sample.kwargs))
    return tuple((tensor.dim() == 0, tensor.numel() == 0) for tensor in tensors)


each_operator = pytest.mark.parametrize(
    "op", [*OPERATORS, *foreach_op_db], ids=lambda op: op.full_name
)


@each_operator
@pytest.mark.parametrize("device_type", DEVICE_TYPES)
def test_one_sample_of_each_kind(device_type, op):
    sweep(op, device_type, {kind_of(sample): sample for sample in all_samples(op)}.values())


@pytest.mark.full
@each_operator
@pytest.mark.parametrize("device_type", DEVICE_TYPES)
def test_all_samples(device_type, op):
    needed = sweep(op, device_type, all_samples(op))
    if torch.get_device_module(device_type).device_count() > 1:
        unneeded = [each.reason for each in ALLOWANCES if each.names(op) and each not in needed]
        assert not unneeded


@pytest.mark.parametrize("device_type", DEVICE_TYPES)
def test_a_binary_operator_takes_only_one_cpu_scalar(device_type):
    out = torch.zeros((), device=device_type)
    with pytest.raises(RuntimeError, match=r"CPU scalar|same device"):
        torch.add(torch.tensor(1.0), torch.tensor(2.0), out=out)


@pytest.mark.parametrize("device_type", DEVICE_TYPES)
def test_a_cpu_tensor_is_not_masked_with_a_value_on_the_device(device_type):
    value = torch.ones((), device=device_type)
    with pytest.raises(RuntimeError, match="same device"):
        torch.zeros(2).masked_fill_(torch.tensor([True, False]), value)


@pytest.mark.parametrize("device_type", DEVICE_TYPES)
def test_a_cpu_tensor_is_written_but_not_read_through_device_indices(device_type):
    tensor, index = torch.zeros(3), torch.tensor([0, 2], device=device_type)
    tensor[index] = torch.tensor([1.0, 2.0])
    assert tensor.tolist() == [1, 0, 2]
    with pytest.raises(RuntimeError, match="same device"):
        tensor[index]

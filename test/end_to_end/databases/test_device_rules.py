"""Leaves each tensor of each sample behind in turn, on the CPU and on the other device.

The call must be refused, unless `allowed_mixing.py` says why CUDA takes it. With a GPU the sweep
runs on `cuda` too, which checks that table against the real thing.
"""

import copy
from types import SimpleNamespace

import pytest
import torch
from openreg_tools.check.comparison import Harness
from openreg_tools.check.databases.allowed_mixing import ALLOWANCES
from openreg_tools.check.databases.mixing import all_samples, one_sample_of_each_kind, sweep
from openreg_tools.check.databases.sources import OPERATORS, find, foreach_op_db

from .harness import HARNESS

HARNESSES = [HARNESS, Harness("cuda")] if torch.cuda.is_available() else [HARNESS]

each_harness = pytest.mark.parametrize(
    "harness", HARNESSES, ids=lambda harness: harness.device_type
)
each_operator = pytest.mark.parametrize(
    "op", [*OPERATORS, *foreach_op_db], ids=lambda op: op.full_name
)


@each_operator
@each_harness
def test_one_sample_of_each_kind(harness, op):
    sweep(harness, op, one_sample_of_each_kind(op))


@pytest.mark.full
@each_operator
@each_harness
def test_all_samples(harness, op):
    needed = sweep(harness, op, all_samples(op))
    if torch.get_device_module(harness.device_type).device_count() > 1:
        unneeded = [each.reason for each in ALLOWANCES if each.names(op) and each not in needed]
        assert not unneeded


def sweep_faulty(name, kernel):
    """As for another backend, whose `kernel(right, *tensors)` stands in for the operator."""
    op = find(name)

    def call(*tensors):
        return op.op(*tensors) if all(x.is_cpu for x in tensors) else kernel(op.op, *tensors)

    faulty = SimpleNamespace(**vars(op), full_name=name)
    faulty.op, faulty.inplace_variant, faulty.supports_out = call, None, False
    sweep(Harness("openreg"), faulty, one_sample_of_each_kind(op))


def failing_on_a_mixture(error):
    def kernel(right, a, b):
        if a.device != b.device:
            raise copy.copy(error)  # The traceback would keep the tensors alive.
        return right(a, b)

    return kernel


@pytest.mark.parametrize(
    "text",
    [
        "Input type (torch.FloatTensor) and weight type (torch.openreg.FloatTensor) must match",
        "Tensor for argument #2 'mat1' is on CPU, but expected it to be on GPU",
        "iter.device(arg).is_cuda() INTERNAL ASSERT FAILED",
        "self must be an openreg tensor",
    ],
)
def test_another_backend_may_word_its_refusal(text):
    sweep_faulty("dot", failing_on_a_mixture(RuntimeError(text)))


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("openreg error: invalid pointer"),
        RuntimeError("openreg error: expected a contiguous tensor"),
        RuntimeError("device-side assert triggered"),
        AttributeError("expected a 'device'"),
        torch.OutOfMemoryError("only 3 bytes are free on the device"),
    ],
    ids=str,
)
def test_another_error_is_no_refusal(error):
    with pytest.raises(AssertionError, match="raised"):
        sweep_faulty("dot", failing_on_a_mixture(error))


def test_refusing_every_call_is_no_pass():
    def refuse(right, *tensors):
        raise RuntimeError("Expected all tensors to be on the same device")

    with pytest.raises(AssertionError, match="with every tensor on openreg:1"):
        sweep_faulty("dot", refuse)


def test_an_operator_of_one_tensor_must_leave_its_result_with_it():
    with pytest.raises(AssertionError, match="left result on another device"):
        sweep_faulty("trace", lambda right, x: right(x).to("openreg"))

"""OpInfo: every operator, in every form, against the CPU."""

import pytest
import torch
from openreg_tools.check.arguments import CPU
from openreg_tools.check.comparison import Comparison, assert_agrees, observe
from openreg_tools.check.databases import expectations, forms
from openreg_tools.check.databases.operators import compare
from openreg_tools.check.databases.sources import (
    OPERATORS,
    cpu_dtypes,
    dtype_name,
    generate,
    pick,
    samples_of,
)

from .harness import HARNESS


def check(op, dtype, count=None):
    assert_agrees(compare(HARNESS, op, dtype, count))


@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.full_name)
def test_some_samples_agree(op):
    first, *others = cpu_dtypes(op)
    check(op, first, count=3)
    for dtype in pick(others, 1, op.full_name):
        check(op, dtype, count=2)


@pytest.mark.full
@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        pytest.param(op, dtype, id=f"{op.full_name}-{dtype_name(dtype)}")
        for op in OPERATORS
        for dtype in cpu_dtypes(op)
    ],
)
def test_all_samples_agree(op, dtype, record_property):
    record_property("coverage", dtype_name(dtype))
    check(op, dtype)


IN_FLOAT32 = [op for op in OPERATORS if torch.float32 in cpu_dtypes(op)]


@pytest.mark.parametrize("op", IN_FLOAT32[::4], ids=lambda op: op.full_name)
def test_some_samples_agree_in_the_daemon(op, daemon):
    check(op, torch.float32, count=2)


@pytest.mark.full
@pytest.mark.parametrize("op", IN_FLOAT32, ids=lambda op: op.full_name)
def test_all_samples_agree_in_the_daemon(op, daemon, record_property):
    record_property("coverage", "daemon")
    check(op, torch.float32)


def bad_inputs(op):
    return generate(op.error_inputs_func, op, "cpu") if op.error_inputs_func else []


@pytest.mark.parametrize("op", list(filter(bad_inputs, OPERATORS)), ids=lambda op: op.full_name)
def test_bad_inputs_fail_as_on_the_cpu(op):
    found = Comparison()
    for index, bad in enumerate(bad_inputs(op)):
        call = forms.functional(op, bad.sample_input, index)
        found += HARNESS.compare(expectations.pin_host_arguments(op, call), index)
    assert_agrees(found)


@pytest.mark.parametrize("name", expectations.IGNORE_STRIDES_OF_OUT)
def test_the_cpu_still_ignores_the_strides_of_out(name):
    (op,) = [op for op in OPERATORS if op.full_name == name]

    def is_wrong(sample):
        call = forms.functional(op, sample, 0)
        right = observe(call, CPU).result
        with_gaps = dict(forms.out_forms(op, call, right, 0))["out with gaps"]
        return not torch.allclose(observe(with_gaps, CPU).result, right, atol=1e-4)

    assert any(map(is_wrong, samples_of(op, torch.float32)))


def test_the_exceptions_name_operators_that_exist():
    named = expectations.UNINITIALIZED | expectations.RANDOM
    assert named - {op.full_name for op in OPERATORS} == set()

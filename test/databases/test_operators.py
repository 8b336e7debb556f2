"""OpInfo: every operator, in every form, against the CPU."""

import re

import pytest
import torch

from . import expectations, forms
from .arguments import CPU
from .comparison import assert_none, device_for, differences, observe
from .sources import OPERATORS, cpu_dtypes, dtype_name, generate, pick, samples_of


def compare(op, dtype, count=None):
    """The differences over `count` samples, or over all."""
    samples = list(enumerate(samples_of(op, dtype)))
    leeway = expectations.leeway_for(op.full_name, dtype)
    found = []
    for index, sample in pick(samples, count or len(samples), op.full_name):
        device = device_for(index)
        call = expectations.pin_host_arguments(op, forms.functional(op, sample, index))
        call.kwargs = expectations.pin_options(call.kwargs, dtype)
        call = expectations.pin_driver(op, call)
        expected = observe(call, CPU, leeway)
        assert expected.error is None, f"the CPU refuses {call.label}"
        found += differences(call, device, leeway, expected)
        out_forms = forms.out_forms(op, call, expected.result, index)
        for name, form in (*forms.input_forms(op, call), *out_forms):
            if name != "out with gaps" or op.full_name not in expectations.IGNORE_STRIDES_OF_OUT:
                found += differences(form, device, leeway)
    return found


def check(op, dtype, count=None):
    dtypes, error, reason = expectations.UNSUPPORTED.get(op.full_name, ((), None, None))
    if dtype not in dtypes:
        assert_none(compare(op, dtype, count))
        return
    found = compare(op, dtype)
    assert found, f"{op.full_name} agrees with the CPU, but is listed as unsupported"
    assert_none([each for each in found if not re.search(error, each.error or "")])
    pytest.xfail(reason)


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


@pytest.mark.parametrize(
    "op", [op for op in OPERATORS if op.error_inputs_func], ids=lambda op: op.full_name
)
def test_bad_inputs_fail_as_on_the_cpu(op):
    found = []
    for index, bad in enumerate(generate(op.error_inputs_func, op, "cpu")):
        call = forms.functional(op, bad.sample_input, index)
        found += differences(expectations.pin_host_arguments(op, call), device_for(index))
    assert_none(found)


@pytest.mark.parametrize("name", expectations.IGNORE_STRIDES_OF_OUT)
def test_the_cpu_still_ignores_the_strides_of_out(name):
    (op,) = [op for op in OPERATORS if op.full_name == name]
    call = forms.functional(op, samples_of(op, torch.float32)[0], 0)
    right = observe(call, CPU).result
    with_gaps = dict(forms.out_forms(op, call, right, 0))["out with gaps"]
    assert not torch.equal(observe(with_gaps, CPU).result, right)

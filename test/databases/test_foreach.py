"""The foreach operators against the CPU."""

import pytest
import torch

from . import forms
from .arguments import CPU
from .comparison import assert_none, device_for, differences, observe
from .sources import DTYPES, dtype_name, foreach_op_db, generate, pick, samples_of


def compare(op, dtype, count=None):
    # Core runs each element through the plain operator, so longer lists would add only time.
    samples = samples_of(op, dtype, num_input_tensors=[5], allow_higher_dtype_scalars=True)
    samples += generate(op.sample_zero_size_inputs, "cpu", dtype)
    found = []
    for index, sample in pick(list(enumerate(samples)), count or len(samples), op.name):
        device = device_for(index)
        call = forms.functional(op, sample, index)
        # The database claims every dtype, so the CPU may refuse. Then the device must too.
        expected = observe(call, CPU)
        found += differences(call, device, expected=expected)
        for _, form in forms.input_forms(op, call):
            found += differences(form, device)
    return found


@pytest.mark.parametrize("op", foreach_op_db, ids=lambda op: op.name)
def test_some_samples_agree(op):
    for dtype in (DTYPES[0], *pick(DTYPES[1:], 1, op.name)):
        assert_none(compare(op, dtype, count=2))


@pytest.mark.full
@pytest.mark.parametrize("dtype", DTYPES, ids=dtype_name)
@pytest.mark.parametrize("op", foreach_op_db, ids=lambda op: op.name)
def test_all_samples_agree(op, dtype, request):
    if (op.name, dtype) == ("_foreach_abs", torch.bool):
        reason = "The CPU refuses abs of bool. The device takes it, as CUDA does."
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    assert_none(compare(op, dtype))

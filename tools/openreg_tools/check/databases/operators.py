"""OpInfo: an operator, in every form, against the CPU."""

from typing import Any

import torch

from openreg_tools.check.comparison import Comparison, Harness
from openreg_tools.check.databases import expectations, forms
from openreg_tools.check.databases.sources import generate, pick, samples_of


def compare(
    harness: Harness,
    op: Any,
    dtype: torch.dtype,
    count: int | None = None,
    *,
    forward: bool = True,
    backward: bool = True,
) -> Comparison:
    """Over `count` samples, or over all. `forward` and `backward` choose among the forms."""
    tolerance = expectations.tolerance_for(op.full_name, dtype)
    samples = samples_of(op, dtype, differentiable=backward)
    found = Comparison()
    for index, sample in pick(list(enumerate(samples)), count, op.full_name):
        call = expectations.pin_host_arguments(op, forms.functional(op, sample, index))
        call.kwargs = expectations.pin_options(call.kwargs, dtype)
        call = expectations.pin_driver(op, call)
        expected = harness.reference(call, tolerance)
        if harness.exact:
            assert expected.error is None, f"the CPU refuses {call.label}"
        if forward:
            found += harness.compare(call, index, tolerance, expected)
        out_forms = forms.out_forms(op, call, expected.result, index)
        for name, form in (*forms.input_forms(op, call), *out_forms):
            if name == "out with gaps" and op.full_name in expectations.IGNORE_STRIDES_OF_OUT:
                continue
            if backward if form.requires_grad else forward:
                found += harness.compare(form, index, tolerance)
    return found


def compare_foreach(
    harness: Harness, op: Any, dtype: torch.dtype, count: int | None = None
) -> Comparison:
    # Core runs each element through the plain operator, so longer lists would add only time.
    samples = samples_of(op, dtype, num_input_tensors=[5], allow_higher_dtype_scalars=True)
    samples += generate(op.sample_zero_size_inputs, "cpu", dtype)
    found, tolerance = Comparison(), expectations.tolerance_for(op.name, dtype)
    for index, sample in pick(list(enumerate(samples)), count, op.name):
        # The database claims every dtype, so the CPU may refuse.
        call = forms.functional(op, sample, index)
        for form in (call, *dict(forms.input_forms(op, call)).values()):
            found += harness.compare(form, index, tolerance)
    return found

"""The foreach operators against the CPU."""

import pytest
import torch
from openreg_tools.check.comparison import assert_agrees
from openreg_tools.check.databases.operators import compare_foreach
from openreg_tools.check.databases.sources import DTYPES, dtype_name, foreach_op_db, pick

from .harness import HARNESS


@pytest.mark.parametrize("op", foreach_op_db, ids=lambda op: op.name)
def test_some_samples_agree(op):
    for dtype in (DTYPES[0], *pick(DTYPES[1:], 1, op.name)):
        assert_agrees(compare_foreach(HARNESS, op, dtype, count=2))


@pytest.mark.full
@pytest.mark.parametrize("dtype", DTYPES, ids=dtype_name)
@pytest.mark.parametrize("op", foreach_op_db, ids=lambda op: op.name)
def test_all_samples_agree(op, dtype, request):
    if (op.name, dtype) == ("_foreach_abs", torch.bool):
        reason = "The CPU refuses abs of bool. The device takes it, as CUDA does."
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    assert_agrees(compare_foreach(HARNESS, op, dtype))

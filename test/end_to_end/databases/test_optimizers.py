"""The optimizer database: every configuration of every implementation against the CPU."""

import pytest
import torch
from openreg_tools.check.comparison import assert_agrees
from openreg_tools.check.databases.optimizers import compare
from openreg_tools.check.databases.sources import dtype_name, implementations, optim_db

from .harness import HARNESS

DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.complex64)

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
    assert_agrees(compare(HARNESS, info, implementation, torch.float32, count=3))


@pytest.mark.full
@pytest.mark.parametrize("dtype", DTYPES, ids=dtype_name)
@each_implementation
def test_all_configurations_agree(info, implementation, dtype):
    assert_agrees(compare(HARNESS, info, implementation, dtype))

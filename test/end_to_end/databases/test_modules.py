"""ModuleInfo: every module of `torch.nn` against the CPU, in training and in evaluation."""

import pytest
import torch
from openreg_tools.check.comparison import assert_agrees
from openreg_tools.check.databases.expectations import HALVES
from openreg_tools.check.databases.modules import compare
from openreg_tools.check.databases.sources import DTYPES, dtype_name, module_db

from .harness import HARNESS

# The CPU refuses these modules in half precision, and the device takes them, as CUDA does.
# test/aten/composed/test_cuda_dtypes.py checks their operators' values against a wider dtype.
HALF_ON_THE_DEVICE_ONLY = (
    "nn.AvgPool3d",
    "nn.LPPool3d",
    "nn.LocalResponseNorm",
    "nn.MultiLabelMarginLoss",
    "nn.MultiMarginLoss",
)
ONLY_THE_CPU_REFUSES = ": raised None, but the CPU raised NotImplementedError"


def module_dtypes(info):
    """The database leaves out the half-precision dtypes, although most modules take them."""
    return [dtype for dtype in DTYPES if dtype in info.dtypes or dtype.is_floating_point]


@pytest.mark.parametrize("info", module_db, ids=lambda info: info.name)
def test_some_inputs_agree(info):
    assert_agrees(compare(HARNESS, info, torch.float32, count=2))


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
    found = compare(HARNESS, info, dtype)
    if info.name in HALF_ON_THE_DEVICE_ONLY and dtype in HALVES:
        assert found.differences, f"the CPU now takes {info.name} in {dtype}"
        assert all(ONLY_THE_CPU_REFUSES in each.text for each in found.differences)
        pytest.xfail("The CPU refuses this dtype. The device takes it, as CUDA does.")
    assert_agrees(found)

"""Leaves each tensor of each sample behind in turn, on the CPU and on the other device.

The call must be refused, unless `allowed_mixing.py` says why CUDA takes it. With a GPU the sweep
runs on `cuda` too, which checks that table against the real thing.
"""

import pytest
import torch

from _openreg_check.comparison import Rig
from _openreg_check.databases.allowed_mixing import ALLOWANCES
from _openreg_check.databases.mixing import all_samples, one_sample_of_each_kind, sweep
from _openreg_check.databases.sources import OPERATORS, foreach_op_db

from .rig import RIG

RIGS = [RIG, Rig("cuda")] if torch.cuda.is_available() else [RIG]

each_rig = pytest.mark.parametrize("rig", RIGS, ids=lambda rig: rig.device_type)
each_operator = pytest.mark.parametrize(
    "op", [*OPERATORS, *foreach_op_db], ids=lambda op: op.full_name
)


@each_operator
@each_rig
def test_one_sample_of_each_kind(rig, op):
    sweep(rig, op, one_sample_of_each_kind(op))


@pytest.mark.full
@each_operator
@each_rig
def test_all_samples(rig, op):
    needed = sweep(rig, op, all_samples(op))
    if torch.get_device_module(rig.device_type).device_count() > 1:
        unneeded = [each.reason for each in ALLOWANCES if each.names(op) and each not in needed]
        assert not unneeded

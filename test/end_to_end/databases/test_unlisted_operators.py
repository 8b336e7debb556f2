"""Calls that OpInfo has no sample for, to composite operators that go straight to a CPU kernel."""

import pytest
import torch
from openreg_tools.check.arguments import CPU
from openreg_tools.check.comparison import Call, assert_agrees, observe

from .harness import HARNESS

aten = torch.ops.aten
VALUES = torch.linspace(-2, 3, 24).reshape(2, 3, 4)
CHANNELS = torch.tensor([0.5, 1.0, 2.0])
# 2 ** 130 overflows float32, but the results do not.
SMALL, EXPONENTS = torch.tensor([1e-30, 0.0, 1e30]), torch.tensor([130, 200, -160])

CALLS = [
    Call("kaiser_window", torch.kaiser_window, (9,), {"device": CPU}),
    Call("kaiser_window.periodic", torch.kaiser_window, (9, False), {"device": CPU}),
    Call("kaiser_window.beta", torch.kaiser_window, (9, True, 3.0), {"device": CPU}),
    Call("ldexp", torch.ldexp, (SMALL, EXPONENTS)),
    Call("ldexp_", torch.ldexp_, (SMALL, EXPONENTS)),
    Call("ldexp.out", torch.ldexp, (SMALL, EXPONENTS), {"out": torch.ones(3)}),
    Call("_batch_norm_no_update", aten._batch_norm_no_update, (VALUES, *[CHANNELS] * 4, 0.1, 1e-5)),
    Call("normal.float_float", torch.normal, (1.0, 2.0, (5,)), {"device": CPU}),
    Call("floor_divide.Scalar", aten.floor_divide.Scalar, (VALUES, 2)),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.label)
def test_it_agrees_with_the_cpu(call):
    assert observe(call, CPU).error is None
    assert_agrees(HARNESS.compare(call, 1))

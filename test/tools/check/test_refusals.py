"""The suite lets a backend word its refusal to mix devices. openreg's must have CUDA's words."""

import pytest
import torch
from openreg_tools.check.areas.device_rules import BINARY, REFUSED, an_operand_elsewhere_is_refused

MISMATCH = "^Expected all tensors to be on the same device"


def assert_mismatch(op, shapes, devices):
    with pytest.raises(RuntimeError, match=MISMATCH) as error:
        op(*(torch.ones(shape, device=d) for shape, d in zip(shapes, devices, strict=True)))
    assert all(d in str(error.value) for d in devices)


@pytest.mark.parametrize("elsewhere", ["cpu", "openreg:1"])
@pytest.mark.parametrize("name", BINARY)
def test_both_devices_are_named(name, elsewhere):
    assert_mismatch(*BINARY[name], ["openreg:0", elsewhere])
    assert_mismatch(*BINARY[name], [elsewhere, "openreg:0"])


@pytest.mark.parametrize("op", [torch.add, torch.div, BINARY["masked_fill_"][0]])
def test_a_scalar_on_another_device(op):
    assert_mismatch(op, [(3,), ()], ["openreg:0", "openreg:1"])


@pytest.mark.parametrize("op", [torch.Tensor.add_, torch.Tensor.div_])
def test_a_written_scalar_on_the_cpu(op):
    assert_mismatch(op, [(), ()], ["cpu", "openreg:0"])


@pytest.mark.parametrize("name", [name for name in REFUSED if name.endswith("cpu-indices")])
def test_cpu_indices_of_a_lookup(name):
    with pytest.raises(RuntimeError, match=MISMATCH):
        REFUSED[name](torch.ones(3, 3, device="openreg"))


def test_the_error_names_the_operator_and_the_argument():
    with pytest.raises(RuntimeError, match=r"aten::dot, argument 'tensor' is on cpu"):
        torch.dot(torch.ones(2, device="openreg"), torch.ones(2))


def test_the_suite_takes_no_other_error_for_a_refusal(monkeypatch):
    def add(a, b):
        if a.device != b.device:
            raise RuntimeError("openreg error: invalid pointer")

    monkeypatch.setitem(BINARY, "add", (add, BINARY["add"][1]))
    with pytest.raises(AssertionError, match="Expected a refusal"):
        an_operand_elsewhere_is_refused(torch.device("openreg", 0), "add", "cpu")

"""The harness notices each kind of difference that the sweeps rely on it to notice."""

import pytest
import torch
from openreg_tools.check.arguments import copy_to, with_gaps
from openreg_tools.check.comparison import (
    EXACT,
    Call,
    Comparison,
    Harness,
    Tolerance,
    assert_agrees,
    with_backward,
)
from openreg_tools.check.results import Inapplicable

from .harness import HARNESS

PORTABLE = Harness("openreg")
DEVICE = torch.device("openreg", 1)


def write_into_a_gap(x):
    x.as_strided((1,), (1,), 0).fill_(7)
    return x + 1


def refuse(x):
    raise RuntimeError("no kernel")


def compare(on_cpu, on_device, tolerance=EXACT, harness=HARNESS):
    argument = with_gaps(torch.arange(6.0).reshape(2, 3))
    call = Call("call", lambda x: on_cpu(x) if x.is_cpu else on_device(x), (argument,))
    return harness.compare(call, 1, tolerance)


def differing(*arguments, **options):
    return compare(*arguments, **options).differences


def lack(x):
    raise NotImplementedError


ALLOWED_ON_ANY_ACCELERATOR = [
    pytest.param(lambda x: x + 1, lambda x: (x + 1).nextafter(x), id="last bit"),
    pytest.param(lambda x: x * 0.0, lambda x: x * -0.0, id="sign of zero"),
    pytest.param(lambda x: x + 1, lambda x: (x + 1).t().contiguous().t(), id="strides"),
    pytest.param(
        lambda x: x.new_empty(3).uniform_(), lambda x: x.new_zeros(3), id="random numbers"
    ),
    pytest.param(refuse, lambda x: x + 1, id="no error"),
]
NEVER_ALLOWED = [
    pytest.param(lambda x: x + 1, lambda x: x + 1.01, id="values"),
    pytest.param(lambda x: x + 1, lambda x: (x + 1).double(), id="dtype"),
    pytest.param(lambda x: x + 1, lambda x: (x + 1).cpu(), id="left on the CPU"),
    pytest.param(lambda x: x + 1, lambda x: (x + 1).to("openreg:0"), id="other device"),
    pytest.param(lambda x: x[:], lambda x: copy_to(x.cpu(), DEVICE), id="copy for a view"),
    pytest.param(lambda x: x, lambda x: x[:], id="view for the tensor"),
    pytest.param(lambda x: x + 1, lambda x: x.add_(1).clone(), id="argument changed"),
    pytest.param(lambda x: x + 1, write_into_a_gap, id="gap changed"),
    pytest.param(lambda x: x + 1, refuse, id="error"),
]


@pytest.mark.parametrize(("on_cpu", "on_device"), ALLOWED_ON_ANY_ACCELERATOR + NEVER_ALLOWED)
def test_a_difference_is_found_under_both_fallbacks(on_cpu, on_device):
    assert len(differing(on_cpu, on_device)) == 2


@pytest.mark.parametrize(("on_cpu", "on_device"), ALLOWED_ON_ANY_ACCELERATOR)
def test_the_portable_standard_allows_what_hardware_does(on_cpu, on_device):
    assert not differing(on_cpu, on_device, harness=PORTABLE)


@pytest.mark.parametrize(("on_cpu", "on_device"), NEVER_ALLOWED)
def test_the_portable_standard_finds_the_rest(on_cpu, on_device):
    assert differing(on_cpu, on_device, harness=PORTABLE)


def test_a_wrong_result_outweighs_a_missing_kernel():
    missing, wrong = compare(torch.sin, lack), compare(torch.sin, torch.cos)
    with pytest.raises(NotImplementedError):
        assert_agrees(missing)
    with pytest.raises(AssertionError, match="result"):
        assert_agrees(missing + wrong)


def test_comparing_nothing_is_no_pass():
    refused, taken = (
        compare(on_cpu, torch.sin, harness=PORTABLE) for on_cpu in (refuse, torch.sin)
    )
    with pytest.raises(Inapplicable, match=r"The CPU refuses every call.* no kernel"):
        assert_agrees(refused + refused)
    with pytest.raises(Inapplicable, match="no sample"):
        assert_agrees(Comparison())
    assert_agrees(refused + taken)


def test_tolerance_for_rounding_covers_only_rounding():
    tolerance = Tolerance(epsilons=2)
    assert not differing(lambda x: x + 1, lambda x: (x + 1).nextafter(x), tolerance)
    assert differing(lambda x: x + 1, lambda x: x + 1.001, tolerance)


def test_copies_keep_strides_offsets_and_shared_storage():
    base = torch.arange(12.0).reshape(3, 4)
    column, again, rows = copy_to([(view := base[:, 1]), view, base[1:]], DEVICE)
    assert column is again
    assert (column.stride(), column.storage_offset()) == ((4,), 1)
    rows.zero_()
    assert column.tolist() == [1, 0, 0]
    assert base[2, 1] == 9


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("factor", "is_wrong"), [(0, True), (1.5, True), (1 + 1e-6, False)])
def test_a_small_gradient_is_held_to_the_standard_of_a_large_one(dtype, factor, is_wrong):
    def mean(x):
        if not x.is_cpu:
            x.register_hook(lambda grad: grad * factor)
        return x.mean()

    argument = torch.ones(100, 100, dtype=dtype, requires_grad=True)
    call = Call("mean", with_backward(mean), (argument,), requires_grad=True)
    assert bool(PORTABLE.compare(call, 1).differences) == is_wrong


def test_another_order_of_a_sum_that_cancels_is_allowed():
    half = torch.randn(2000, generator=torch.Generator().manual_seed(0)) * 1000
    terms, order = torch.cat([half, -half, torch.ones(1)]), torch.arange(4001) * 7 % 4001
    assert abs(terms[order].sum() - terms.sum()) > 1e-3
    call = Call("sum", lambda x: (x if x.is_cpu else x[order]).sum(), (terms,))
    assert not PORTABLE.compare(call, 1).differences


@pytest.mark.parametrize(
    ("values", "change", "is_wrong"),
    [
        ([1.0, 1.0], lambda found: (found[0], found[1].flip(0)), False),
        ([1.0, 2.0], lambda found: (found[0], found[1].flip(0)), True),
        ([1.0, 1.0], lambda found: (found[0] * 0, found[1]), True),
    ],
    ids=["ties", "no ties", "wrong values"],
)
def test_only_the_indices_of_ties_are_free(values, change, is_wrong):
    def sort(x):
        return tuple(x.sort()) if x.is_cpu else change(x.sort())

    found = PORTABLE.compare(Call("sort", sort, (torch.tensor(values),)), 1)
    assert bool(found.differences) == is_wrong

"""What is a finding, and what any right kernel may do."""

import contextlib
import gc
import sys
import tracemalloc
import warnings

import pytest
import torch
from openreg_tools.check.arguments import copy_to
from openreg_tools.check.target import Target
from openreg_tools.compare.mode import CompareMode
from openreg_tools.compare.report import Report
from torch.nn import functional

DEVICE = torch.device("openreg", 0)


@pytest.fixture
def watch(tmp_path):
    """Compares a block, in which `kernels` of the device are replaced by functions on the CPU."""

    def on_cpu(function):
        def kernel(*args, **kwargs):
            result = function(*(x.cpu() if torch.is_tensor(x) else x for x in args), **kwargs)
            return torch.utils._pytree.tree_map(lambda x: x.to(DEVICE), result)

        return kernel

    @contextlib.contextmanager
    def watch(**kernels):
        report = Report(Target("openreg"), tmp_path)
        with torch.library._scoped_library("aten", "IMPL") as library, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for name, function in kernels.items():
                library.impl(name.replace("__", "."), on_cpu(function), "PrivateUse1")
            with CompareMode("openreg", None, report):
                yield report

    torch.manual_seed(0)
    return watch


def errors(report):
    assert report.compared > 0
    return [each.error for each in report.findings.values()]


def test_another_order_of_a_sum_that_cancels_is_no_finding_but_a_lost_term_is(watch):
    half = torch.randn(2000) * 1000
    x = torch.cat([half, -half, torch.tensor([50.0])]).to(DEVICE)
    ones = torch.ones_like(x)
    with watch(dot=lambda a, b: (a * b)[torch.arange(4001) * 7 % 4001].sum()) as report:
        result = x.dot(ones)
    assert abs(result.item() - x.cpu().dot(ones.cpu()).item()) > 3e-5 * 100
    assert errors(report) == []
    with watch(dot=lambda a, b: a[:-1].dot(b[:-1])) as report:
        x.dot(ones)
    assert len(errors(report)) == 1


@pytest.mark.parametrize(
    ("dtype", "allowed", "wrong"),
    [(torch.float64, 1e-9, 1e-6), (torch.float32, 1e-5, 2e-4), (torch.bfloat16, 0.01, 0.1)],
)
@pytest.mark.parametrize("scale", [1e-12, 1])
def test_the_tolerance_follows_the_dtype_and_not_the_scale(watch, dtype, allowed, wrong, scale):
    x = (torch.rand(100) * scale).to(DEVICE, dtype)
    for error, count in [(allowed, 0), (wrong, 1)]:
        with watch(sin=lambda x, error=error: x.sin() * (1 + error)) as report:
            x.sin()
        assert len(errors(report)) == count


@pytest.mark.parametrize(
    ("kernel", "error"),
    [
        (lambda x: x.sin().double(), "is torch.float64, but the CPU's is torch.float32"),
        (lambda x: x.sin()[1:], "has the shape [3], but the CPU's has [4]"),
        (lambda x: x.sin().index_fill(0, torch.tensor(2), torch.nan), "at [2] it is nan"),
    ],
)
def test_a_wrong_dtype_or_shape_or_a_nan(watch, kernel, error):
    with watch(sin=kernel) as report:
        torch.ones(4, device=DEVICE).sin()
    assert error in errors(report)[0]


def test_a_tie_may_go_either_way_but_an_index_must_pick_its_value(watch):
    x = torch.tensor([[1.0, 5, 5, 2]], device=DEVICE)
    for index, count in [(1, 0), (2, 0), (3, 1), (9, 1)]:
        result = torch.tensor([5.0]), torch.tensor([index])
        with watch(max__dim=lambda *args, result=result: result) as report:
            x.max(1)
        assert len(errors(report)) == count


def test_either_write_to_a_repeated_index_may_stay(watch):
    def backwards(x, dim, index, source):
        return x.index_copy(dim, index.flip(0), source.flip(0))

    x, source = torch.zeros(2, device=DEVICE), torch.tensor([1.0, 2], device=DEVICE)
    with watch(index_copy=backwards) as report:
        x.index_copy(0, torch.tensor([1, 1], device=DEVICE), source)
    assert errors(report) == []
    with watch(index_copy=lambda x, *rest: x + 1) as report:
        x.index_copy(0, torch.tensor([0, 1], device=DEVICE), source)
    assert len(errors(report)) == 1


@torch.library.custom_op("compared::noisy", mutates_args=())
def noisy(x: torch.Tensor) -> torch.Tensor:
    return x + torch.rand_like(x)


def test_random_and_unwritten_results_are_no_findings_and_the_program_is_undisturbed(watch):
    def program():
        torch.manual_seed(1)
        x = torch.randn(1, 2, 4, 8, device=DEVICE)
        torch.empty(9, device=DEVICE).resize_(20).sin()
        x = functional.scaled_dot_product_attention(x, x, x, dropout_p=0.5)
        norm = torch.nn.BatchNorm2d(2).to(DEVICE)
        x = norm(noisy(functional.dropout(x)))
        return x.cpu(), norm.running_mean.cpu(), torch.rand(3)

    with watch() as report:
        results = program()
    assert errors(report) == []
    torch.testing.assert_close(results, program(), rtol=0, atol=0)


@pytest.mark.parametrize("spread", [1, 9], ids=["flat", "peaked"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_fused_attention_is_compared_with_its_formula(watch, dtype, spread):
    torch.manual_seed(0)
    query, key, value = (
        (torch.randn(2, n, 64, 16) * spread).to(DEVICE, dtype).requires_grad_() for n in (4, 2, 2)
    )
    with watch() as report:
        out = functional.scaled_dot_product_attention(
            query, key, value, is_causal=True, enable_gqa=True
        )
        out.square().mean().backward()
    assert (errors(report), report.unchecked) == ([], {})


def test_memory_stays_flat_however_often_an_operator_differs(watch, tmp_path):
    x = torch.ones(1000, device=DEVICE, requires_grad=True)
    sizes = []
    with watch(sin=torch.cos) as report:
        tracemalloc.start()
        for _ in range(3):
            for _ in range(40):
                x.sin().sum().backward()
            sys._clear_type_cache()  # It keeps a few thousand names alive.
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert sizes[2] - sizes[1] < 4000
    assert [each.calls for each in report.findings.values()] == [120]
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_opinfos_samples_give_no_finding(watch, dtype):
    from openreg_tools.check.comparison import with_backward
    from torch.testing._internal.common_methods_invocations import op_db

    with watch() as report:
        for op in op_db:
            if dtype not in op.supported_dtypes("cpu") or op.name.startswith(
                ("tensor_split", "jiterator")
            ):
                continue
            has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
            function = with_backward(op) if has_gradient else op
            for sample in list(op.sample_inputs("cpu", dtype, requires_grad=has_gradient))[:2]:
                args, kwargs = copy_to(((sample.input, *sample.args), sample.kwargs), DEVICE)
                try:
                    function(*args, **kwargs)
                except RuntimeError:  # Only one that the device raises by itself is allowed.
                    with (
                        torch.utils._python_dispatch._disable_current_modes(),
                        pytest.raises(RuntimeError),
                    ):
                        function(*args, **kwargs)
    assert errors(report) == []

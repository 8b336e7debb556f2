"""What CUDA finds inside a kernel is reported late, and kills the device."""

import inspect

import pytest
import torch
import torch.nn.functional as F

pytestmark = pytest.mark.usefixtures("cuda_mode")


def on_device(*values):
    return torch.tensor(values, device="cuda")


def table():
    return torch.arange(6.0, device="cuda").view(2, 3)


# Each takes a value that is good when it is 1 and bad when it is 7.
CALLS = {
    "cross_entropy": lambda v: F.cross_entropy(table(), on_device(0, v)),
    "nll_loss2d": lambda v: F.nll_loss(table().view(1, 2, 3, 1), on_device(0, 0, v).view(1, 3, 1)),
    "embedding": lambda v: F.embedding(on_device(v), table()),
    "embedding_bag": lambda v: F.embedding_bag(on_device(0, v).view(1, 2), table()),
    "index": lambda v: table()[on_device(v)],
    "index with a list": lambda v: table()[:, [0, v]],
    "index_put": lambda v: table().index_put_((on_device(v),), on_device(1.0)),
    "index_select": lambda v: table().index_select(1, on_device(v)),
    "index_select out": lambda v: torch.index_select(table(), 0, on_device(v), out=on_device()),
    "index_add": lambda v: table().index_add(0, on_device(0, v), table()),
    "index_copy": lambda v: table().index_copy_(0, on_device(0, v), table()),
    "index_fill": lambda v: table().index_fill(0, on_device(v), 1),
    "gather": lambda v: table().gather(1, on_device(v).view(1, 1)),
    "scatter": lambda v: table().scatter(1, on_device(v).view(1, 1), 1),
    "scatter_add": lambda v: table().scatter_add_(1, on_device(v).view(1, 1), table()),
    "take": lambda v: table().take(on_device(v)),
    "one_hot": lambda v: F.one_hot(on_device(v), 3),
    "multi_margin_loss": lambda v: F.multi_margin_loss(table(), on_device(0, v)),
    "binary_cross_entropy": lambda v: F.binary_cross_entropy(on_device(v / 2), on_device(1.0)),
    "multinomial": lambda v: torch.multinomial(on_device(1.0, 2 - v), 1),
    "bernoulli": lambda v: torch.bernoulli(on_device(v / 2)),
    "poisson": lambda v: torch.poisson(on_device(2.0 - v)),
    "masked_scatter": lambda v: table().masked_scatter(table() < v, on_device(1.0)),
    "_assert_async": lambda v: torch._assert_async(on_device(v == 1)) or table(),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_bad_value_is_reported_by_the_next_wait_and_ever_after(name):
    good = CALLS[name](1).cpu()
    bad = CALLS[name](7)
    assert (bad.shape, bad.dtype) == (good.shape, good.dtype)
    for later in (bad.cpu, torch.cuda.synchronize, table, bad.zero_):
        with pytest.raises(
            torch.AcceleratorError, match="CUDA error: device-side assert triggered"
        ):
            later()


def test_the_error_names_the_operator_the_value_and_the_line():
    _, line = F.embedding(on_device(0, 41), table()), inspect.currentframe().f_lineno
    with pytest.raises(torch.AcceleratorError) as caught:
        torch.cuda.current_stream().synchronize()
    for part in ("aten::", f"{__file__}:{line}", "from 0 to 41"):
        assert part in str(caught.value)


def test_launch_blocking_reports_it_at_once(monkeypatch):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    with pytest.raises(torch.AcceleratorError):
        CALLS["gather"](7)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: F.cross_entropy(table(), on_device(0, 1, 2)),
        lambda: table()[7],
        lambda: table()[:0][on_device(0)],
        lambda: table().index_select(5, on_device(0)),
        lambda: torch.multinomial(on_device(1.0), 2),
        lambda: torch._assert_async(table()),
    ],
)
def test_what_the_host_finds_leaves_the_device_usable(mistake):
    with pytest.raises((RuntimeError, IndexError, ValueError)) as caught:
        mistake()
    assert not isinstance(caught.value, torch.AcceleratorError)
    assert table().sum().item() == 15


def test_an_ignored_label_is_no_mistake():
    labels = on_device(7, 1)
    expected = F.cross_entropy(table().cpu(), labels.cpu(), ignore_index=7)
    assert F.cross_entropy(table(), labels, ignore_index=7).item() == expected


def test_the_plugin_revives_the_device_and_blames_the_right_test(python, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import torch\n"
        "bad = lambda: torch.ones(2, device='cuda')[[5]]\n"
        "def test_seen(): bad().item()\n"
        "def test_unseen(): bad()\n"
        "def test_good(): assert torch.ones(1, device='cuda').item() == 1\n"
    )
    result = python("-m", "pytest", "--openreg-as-cuda", "-rA", cwd=tmp_path, check=False)
    for outcome in ("FAILED test_it.py::test_seen", "FAILED test_it.py::test_unseen", "1 passed"):
        assert outcome in result.stdout

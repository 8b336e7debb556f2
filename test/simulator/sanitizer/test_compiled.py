"""The sanitizer on Inductor's kernels."""

import pytest
import torch

import openreg

pytestmark = pytest.mark.needs("inductor")


@pytest.fixture(autouse=True)
def forget_compiled_code():
    yield
    torch.compiler.reset()


def chain(x, y):
    return (x * 2 + y).relu().sin()


def test_the_sanitizer_names_a_kernel_that_races_or_reads_nothing_written():
    compiled, side = torch.compile(chain), torch.openreg.Stream()
    compiled(*torch.ones(2, 8, device="openreg"))
    with openreg.sanitize():
        x, y = torch.ones(2, 8, device="openreg")
        with side, pytest.raises(openreg.HazardError, match=r"(?s)stream-race.*cpp_fused"):
            compiled(x, y)
        with pytest.raises(openreg.HazardError, match=r"(?s)uninitialized-read.*cpp_fused"):
            compiled(*torch.empty(2, 8, device="openreg"))
        result = compiled(x, y)
        with side, pytest.raises(openreg.HazardError, match=r"(?s)stream-race.*cpp_fused"):
            result.sum()


@pytest.mark.usefixtures("sanitized")
def test_the_sanitizer_accepts_a_cache_that_is_read_only_where_it_was_filled():
    def step(cache, new, rows):
        cache[rows[1:]] = new
        return cache[:1, 1:].sum() + cache[rows].sum(), torch.cat([new + 1, new * 2]).exp()

    cache = torch.empty(4, 3, device="openreg")
    cache[0] = 1
    new, rows = torch.full((1, 3), 2.0, device="openreg"), torch.tensor([0, 2], device="openreg")
    total, joined = torch.compile(step, fullgraph=True)(cache, new, rows)
    assert total.item() == 2 + 3 + 6
    assert cache[2].tolist() == [2, 2, 2]
    torch.testing.assert_close(joined.cpu(), torch.tensor([[3.0] * 3, [4.0] * 3]).exp())


def test_a_gather_still_races_and_a_bad_index_fails_at_the_next_sync():
    gather, side = torch.compile(lambda x, index: x[index] + 1), torch.openreg.Stream()
    index = torch.tensor([0, 3], device="openreg")
    with openreg.sanitize():
        x = torch.arange(4.0, device="openreg")
        assert gather(x, index).tolist() == [1, 4]
        x.add_(1)
        with side, pytest.raises(openreg.HazardError, match="stream-race"):
            gather(x, index)
    gather(x, index + 1)
    with pytest.raises(RuntimeError, match="index out of bounds"):
        torch.openreg.synchronize()
    assert gather(x, index).tolist() == [2, 5]


@pytest.mark.skipif(
    torch.__version__ < "2.16.0a0", reason="AOTInductor knew only torch's own devices"
)
def test_a_package_that_races_is_refused_and_one_that_waits_is_not(tmp_path):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Linear(8, 8)).requires_grad_(False)
    x = torch.randn(3, 8)
    expected, x, side = model(x + 1), x.to("openreg"), torch.openreg.Stream()
    program = torch.export.export(model.to("openreg"), (x,))
    path = torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "m.pt2"))
    loaded = torch._inductor.aoti_load_package(path)
    loaded(x)  # The first run folds the constants, and waits for the device to do so.
    with openreg.sanitize():
        late = x + 1
        with side, pytest.raises(RuntimeError, match="race"):
            loaded(late)
        side.wait_stream(torch.openreg.current_stream())
        with side:
            torch.testing.assert_close(loaded(late).cpu(), expected)

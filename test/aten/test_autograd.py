import pytest
import torch
import torch.nn.functional as F


def test_backward_through_an_operator_without_a_formula_raises():
    with torch.library._scoped_library("no_formula", "FRAGMENT") as library:
        library.define("twice(Tensor x) -> Tensor")
        library.impl("twice", lambda x: x * 2, "PrivateUse1")
        y = torch.ops.no_formula.twice(torch.ones(2, device="openreg", requires_grad=True))
        assert y.tolist() == [2, 2]
        with pytest.raises(RuntimeError, match="derivative for no_formula::twice is not impl"):
            y.sum().backward()


def test_backward_follows_the_thread_count():
    x = torch.ones(2, device="openreg", requires_grad=True)
    counts = []
    x.register_hook(lambda _: counts.append(torch.get_num_threads()))
    original = torch.get_num_threads()
    try:
        for count in (1, 3, 1):
            torch.set_num_threads(count)
            x.sin().sum().backward()
    finally:
        torch.set_num_threads(original)
    assert counts == [1, 3, 1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "drop",
    [
        lambda x: F.dropout(x, 0.1),
        lambda x: F.dropout(x.t(), 0.7),
        lambda x: F.dropout(x * 1, 0.3, inplace=True),
        lambda x: F.dropout(x, 1.0),
        lambda x: torch.native_dropout(x, 0.3, True)[0],
    ],
)
def test_dropout_is_the_cpus_and_leaves_its_generator_alone(drop, dtype, fallback):
    def run(device):
        torch.manual_seed(0)
        x = torch.randn(30, 40, dtype=dtype).to(device).requires_grad_()
        torch.manual_seed(1)
        y = drop(x)
        return y.cpu(), torch.autograd.grad(y.square().sum(), x)[0].cpu()

    actual = run("openreg")
    assert torch.equal(torch.get_rng_state(), torch.Generator().manual_seed(1).get_state())
    torch.testing.assert_close(actual, run("cpu"), rtol=0, atol=0)


def test_backward_keeps_the_programs_threads_after_another_thread_takes_fewer(run_python):
    """As the thread that pins a DataLoader's batches does."""
    run_python("""
        import threading, torch, openreg
        torch.set_num_threads(3)
        torch.get_num_threads()
        other = threading.Thread(target=torch.set_num_threads, args=(1,))
        other.start()
        other.join()
        x, counts = torch.ones(2, device="openreg", requires_grad=True), []
        x.register_hook(lambda grad: counts.append(torch.get_num_threads()))
        x.sin().sum().backward()
        assert counts == [torch.get_num_threads()] == [3], counts
        """)

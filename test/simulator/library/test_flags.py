"""Each flag, by counting what really runs, beside the same operator without it."""

import functools

import pytest
import torch
from torch import Tensor
from torch._inductor import config as inductor_config
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

from openreg.library import checkpoint_policy, custom_op
from openreg.library._cache_keys import digest_of


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    with (
        inductor_config.patch(fx_graph_cache=False),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        yield


def counted_op(**flags):
    runs = []

    @custom_op(fake=["x", "x"], backward=lambda ctx, a, b: 2 * a + 3 * b, **flags)
    def multiples(x: Tensor) -> tuple[Tensor, Tensor]:
        runs.append(x.device)
        return x * 2, x * 3

    def block(x):
        a, b = multiples(x.sin())
        return (a * b).cos()

    return block, runs


def check_against_the_cpu(function, size=5):
    x = torch.randn(size, requires_grad=True)
    leaf = x.detach().to("openreg").requires_grad_()
    actual, expected = function(leaf), (6 * x.sin() ** 2).cos()
    torch.testing.assert_close(
        (actual, torch.autograd.grad(actual.sum(), leaf)),
        (expected, torch.autograd.grad(expected.sum(), x)),
        check_device=False,
    )


@pytest.mark.needs("inductor")
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.parametrize(("flag", "executions"), [(False, 2), (True, 1)])
def test_the_partitioner_never_recomputes_a_sensitive_operator(backend, flag, executions):
    block, runs = counted_op(compute_sensitive=flag)

    def step(x):
        return checkpoint(block, x, use_reentrant=False)

    check_against_the_cpu(torch.compile(step, backend=backend, fullgraph=True))
    assert len(runs) == executions


@pytest.mark.parametrize(("flag", "executions"), [(False, 2), (True, 1)])
def test_nor_does_selective_checkpointing(flag, executions):
    block, runs = counted_op(compute_sensitive=flag)
    contexts = functools.partial(create_selective_checkpoint_contexts, checkpoint_policy)
    check_against_the_cpu(lambda x: checkpoint(block, x, use_reentrant=False, context_fn=contexts))
    assert len(runs) == executions


@pytest.fixture
def compiled_graphs():
    """For each graph that Inductor compiles, whether a test's operator is in it."""
    graphs = []

    def note(graph):
        graphs.append("test_flags" in str(graph))

    with inductor_config.patch(post_grad_custom_pre_pass=note):
        yield graphs


@pytest.mark.needs("inductor")
@pytest.mark.parametrize(("flag", "graphs"), [(False, [True, False]), (True, [False] * 3)])
def test_a_boundary_cuts_the_graph(flag, graphs, compiled_graphs):
    block, runs = counted_op(subgraph_boundary=flag)
    compiled = torch.compile(block, backend="openreg", fullgraph=True, dynamic=True)
    check_against_the_cpu(compiled, 5)
    check_against_the_cpu(compiled, 9)
    assert compiled_graphs == graphs  # The last is the backward pass.
    assert len(runs) == 2


@pytest.mark.needs("inductor")
def test_a_boundary_that_writes_its_argument(compiled_graphs):
    @custom_op(mutates_args=["cache"], subgraph_boundary=True)
    def store(cache: Tensor, x: Tensor) -> None:
        cache[0] = x

    def step(cache, x):
        store(cache, x + 1)
        return cache.sum(0)

    cache, x = torch.ones(2, 3, device="openreg"), torch.ones(3, device="openreg")
    assert torch.compile(step, backend="openreg", fullgraph=True)(cache, x).tolist() == [3] * 3
    assert cache.tolist() == [[2] * 3, [1] * 3]
    assert compiled_graphs == [False, False]


@pytest.mark.needs("inductor")
def test_a_model_with_constants_buffers_and_views_is_cut():
    @custom_op(subgraph_boundary=True, backward=lambda ctx, grad: negated(grad))
    def negated(x: Tensor) -> Tensor:
        return -x

    def gradients(device, wrap):
        torch.manual_seed(0)
        first, norm = torch.nn.Linear(4, 6).to(device), torch.nn.BatchNorm1d(3).to(device)

        def model(x):
            hidden = first(x).t()
            scaled = negated(hidden * torch.tensor([1.0, 2.0, 3.0], device=device))
            return norm(negated(scaled) + hidden).sin()[1:]

        result = wrap(model)(torch.randn(3, 4).to(device))
        return result, norm.running_mean, torch.autograd.grad(result.sum(), first.weight)

    actual = gradients("openreg", functools.partial(torch.compile, backend="openreg"))
    expected = gradients("cpu", lambda model: model)
    torch.testing.assert_close(actual, expected, check_device=False, atol=1e-4, rtol=1e-4)


@pytest.mark.needs("inductor")
def test_the_compile_cache_notices_a_change_to_what_backward_calls(run_python, tmp_path):
    program = """
        import torch, openreg.library

        @openreg.library.custom_op("cached::same", backward=lambda ctx, grad: scaled(grad))
        def same(x: torch.Tensor) -> torch.Tensor:
            return x.clone()

        def scaled(grad):
            return grad * FACTOR

        x = torch.ones(1, device="openreg", requires_grad=True)
        torch.compile(lambda x: same(x))(x).backward()
        print(x.grad.item(), torch._dynamo.utils.counters["aot_autograd"]["autograd_cache_hit"])
        """
    env = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    outputs = [run_python(program.replace("FACTOR", each), env).stdout for each in "233"]
    assert outputs == ["2.0 0\n", "3.0 0\n", "3.0 1\n"]


DEFINITION = """
import functools, torch
SHIFT = 1
class Base:
    def scale(self, x):
        return x * 2
class Helper(Base):
    def __init__(self):
        self.options = {"power": 3}
def outer(x, bias=4):
    return [inner(each) for each in x]
inner = functools.partial(lambda factor, x: torch.sin(x) * factor, 5)
helper = Helper()
def backward(ctx, grad):
    return helper.scale(outer(grad)) + SHIFT
def unused():
    return 6
"""


def digest(source):
    exec(source, names := {"__name__": "__main__"})
    return digest_of(names["backward"])


@pytest.mark.parametrize("part", ["1", "2", "3", "4", "5", "sin"])
def test_a_digest_follows_all_that_a_function_can_reach(part):
    changed = DEFINITION.replace(part, "9" if part.isdigit() else "cos")
    assert digest(changed) != digest(DEFINITION)


def test_but_not_its_place_in_the_file_or_what_it_never_uses():
    assert digest("\n\n" + DEFINITION.replace("6", "7")) == digest(DEFINITION)


def test_every_operator_enters_the_cache_key_whenever_it_is_defined(run_python):
    run_python("""
        import sys, torch, openreg.library

        def same(x: torch.Tensor) -> torch.Tensor:
            return x.clone()

        finders = len(sys.meta_path)
        for name in ("keys::a", "keys::b"):
            openreg.library.custom_op(name)(same)
        added = len(sys.meta_path) - finders
        import torch._inductor.config as config
        last = openreg.library.custom_op("keys::c")(same)
        torch.compile(lambda x: last(x))(torch.ones(1, device="openreg"))
        assert {"keys::a", "keys::b", "keys::c"} <= set(config.unsafe_marked_cacheable_functions)
        assert added == 0  # Every later import would pass them.
        """)

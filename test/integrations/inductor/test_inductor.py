"""Each new kernel costs a run of the C++ compiler, so the graphs here are few and small."""

import copy
import re
import textwrap

import pytest
import torch
from torch import nn
from torch._inductor.utils import run_and_get_code
from torch.nn import functional

from openreg._integrations.inductor.failures import carry_out_of_threads
from openreg._testing import fallback_mode, hold, record_launches


def chain(x, y):
    return (x * 2 + y).relu().sin()


def compiled_launches(launches):
    return [launch for launch in launches if launch.op.startswith("cpp_fused")]


def assert_matches_cpu(function, *inputs, device="openreg:0", compiled=None, **tolerance):
    """Compares results, gradients and changed inputs with those of the uncompiled CPU."""

    def run(function, device):
        moved = [x.detach().to(device, copy=True).requires_grad_(x.requires_grad) for x in inputs]
        results = torch.utils._pytree.tree_leaves(function(*moved))
        assert {result.device for result in results} == {torch.device(device)}
        if leaves := [x for x in moved if x.requires_grad]:
            loss = sum(result.square().sum() for result in results)
            results += torch.autograd.grad(loss, leaves)
        return [t.cpu() for t in (*results, *moved)]

    compiled = compiled or torch.compile(function, fullgraph=True)
    torch.testing.assert_close(run(compiled, device), run(function, "cpu"), **tolerance)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("device", ["openreg:0", "openreg:1"])
def test_a_chain_is_one_kernel_on_its_tensors_device(device, fallback):
    x, y = torch.randn(2, 8).to(device)
    compiled = torch.compile(chain, fullgraph=True)
    compiled(x, y)
    with record_launches() as launches:
        result = compiled(x, y)
    assert [(each.kind, each.stream.device, each.reads, each.writes) for each in launches] == [
        ("kernel", x.device, 2, 1)
    ]
    assert result.device == x.device
    torch.testing.assert_close(result.cpu(), chain(x.cpu(), y.cpu()))


def test_a_cached_kernel_is_not_reused_for_another_thread_count():
    x, before = torch.randn(1 << 16).to("openreg"), torch.get_num_threads()
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            result, (code,) = run_and_get_code(torch.compile(chain), x, x)
            assert ("omp parallel" in code) == (threads == 2)
            torch.testing.assert_close(result.cpu(), chain(x.cpu(), x.cpu()))
    finally:
        torch.set_num_threads(before)


@pytest.mark.correct_program
def test_one_compilation_serves_every_shape_forward_and_backward():
    def layer(x, weight):
        return functional.layer_norm(functional.gelu(x @ weight), weight.shape[1:]).softmax(0)

    compiled = torch.compile(layer, dynamic=True, fullgraph=True)
    with torch._dynamo.config.patch(error_on_recompile=True), record_launches() as launches:
        for rows, width in [(5, 19), (9, 4)]:
            x, weight = torch.randn(rows, 3), torch.randn(3, width)
            inputs = x.requires_grad_(), weight.requires_grad_()
            assert_matches_cpu(layer, *inputs, compiled=compiled)
    assert len(compiled_launches(launches)) == 4


@pytest.mark.needs("kernels")
def test_a_kernel_waits_its_turn_without_blocking_the_host():
    x, y = torch.zeros(2, 8, device="openreg")
    compiled, side = torch.compile(chain), torch.openreg.Stream()
    compiled(x, y)
    with side, hold(side):
        x.fill_(3)
        result = compiled(x, y)
        y.fill_(100)
        assert not side.query()
    side.synchronize()
    torch.testing.assert_close(result.cpu(), torch.full((8,), 6.0).sin())


def test_a_cpu_scalar_is_read_when_the_kernel_is_launched():
    x, scalar = torch.zeros(8, device="openreg"), torch.tensor(1.0)
    compiled = torch.compile(chain)
    compiled(x, scalar)
    with hold(torch.openreg.current_stream()):
        result = compiled(x, scalar)
        scalar.fill_(2)
    torch.testing.assert_close(result.cpu(), torch.ones(8).sin())


@pytest.mark.correct_program
def test_streams_chosen_inside_compiled_code():
    def fork(x, y, side):
        first = chain(x, y)
        side.wait_stream(torch.openreg.current_stream())
        with torch.openreg.stream(side):
            second = chain(y, x)
        torch.openreg.current_stream().wait_stream(side)
        return first, second

    x, y = torch.randn(2, 8).to("openreg")
    compiled, side = torch.compile(fork, fullgraph=True), torch.openreg.Stream()
    with record_launches() as launches:
        results = compiled(x, y, side)
    main = torch.openreg.current_stream()
    assert main == torch.openreg.default_stream()
    assert [each.stream.stream_id for each in compiled_launches(launches)] == [
        main.stream_id,
        side.stream_id,
    ]
    torch.testing.assert_close(results, (chain(x, y), chain(y, x)))


@pytest.mark.parametrize(("other", "size"), [("cpu", 8), ("cpu", 1), ("openreg:1", 8)])
def test_mixed_devices_raise(other, size):
    x = torch.ones(8, device="openreg:0")
    compiled = torch.compile(chain)
    compiled(x, x.clone())
    with pytest.raises(RuntimeError, match=rf"(?s)device.*openreg:0.*{other}"):
        compiled(x, torch.ones(size, device=other))


def test_a_bad_index_raises_on_several_threads_too(run_python):
    """In a process of its own, which an exception that left a thread would end."""
    run_python("""
        import pytest, torch, openreg
        from torch._inductor.utils import run_and_get_code
        torch.set_num_threads(2)

        def step(x, index, few):
            rows = x[index] + 1  # A shared loop, then one for a single thread, then a reduction.
            return rows, x[0, few] * 2, x.flatten()[index.flatten().repeat(64)].sum()

        def run(*indices):
            results = compiled(x.to("openreg"), *(each.to("openreg") for each in indices))
            return [each.cpu() for each in results]

        compiled, x = torch.compile(step), torch.randint(4, (8, 64)).float()
        index, few = torch.randint(8, (3, 1024)), torch.tensor([1, 5])
        _, (code,) = run_and_get_code(run, index, few)
        assert "omp parallel" in code
        last = index.clone()
        last[-1, -1] = 8
        for bad in ((last, few), (index + 10**9, few), (index, few + 64)):
            with pytest.raises(RuntimeError, match="index out of bounds"):
                run(*bad)
            torch.testing.assert_close(run(index, few), list(step(x, index, few)))
        """)


def test_collapsed_loops_and_single_blocks_carry_their_failures_out():
    source = textwrap.dedent("""\
        #pragma omp parallel
        {
            #pragma omp for collapse(2)
            for(a)
            {
                for(b)
                {
                    TORCH_CHECK(x);
                }
            }
            #pragma omp single
            {
                y;
            }
        }""")
    words = re.findall(r"for\(.\)|try|catch|\b[xy]\b|rethrow", carry_out_of_threads(source))
    assert words == ["for(a)", "for(b)", "try", "x", "catch", "try", "y", "catch", "rethrow"]
    harmless = source.replace("TORCH_CHECK", "")
    assert carry_out_of_threads(harmless) == harmless


@pytest.mark.needs("profiler")
def test_the_profiler_shows_a_kernel():
    x, y = torch.ones(2, 8, device="openreg")
    compiled = torch.compile(chain)
    compiled(x, y)
    with torch.profiler.profile() as profile:
        compiled(x, y)
        torch.openreg.synchronize()
    times = {each.key: each.self_device_time_total for each in profile.key_averages()}
    assert (
        times["cpp_fused_add_mul_relu_sin_0"] == times["kernel: cpp_fused_add_mul_relu_sin_0"] > 0
    )


def test_a_kernel_is_not_a_fallback():
    x, y = torch.ones(2, 8, device="openreg")
    compiled = torch.compile(chain)
    expected = compiled(x, y).tolist()
    with fallback_mode("error"):
        assert compiled(x, y).tolist() == expected


def test_a_freed_storage_is_an_error():
    x, y = torch.ones(8, device="openreg"), torch.ones(8, device="openreg")
    compiled = torch.compile(chain)
    compiled(x, y)
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage"):
        compiled(x, y)


def test_the_fx_wrapper_is_refused():
    with pytest.raises(RuntimeError, match="fx_wrapper is not available"):
        torch.compile(chain, options={"fx_wrapper": True})(*torch.ones(2, 8, device="openreg"))


@pytest.mark.correct_program
def test_one_graph_may_span_the_host_and_two_devices():
    def travel(x):
        y = (x + 1).to("openreg:1").sin() + torch.arange(4, device="openreg:1")
        return (y.cpu().cos() * 2).to("openreg") + torch.ones(4, device="openreg")

    x = torch.randn(4).to("openreg")
    torch.testing.assert_close(torch.compile(travel, fullgraph=True)(x), travel(x))


@pytest.mark.correct_program
def test_branches_and_constants():
    def choose(x):
        shift = torch.tensor([1.0, 2, 3, 4, 5, 6, 7, 8, 9], device=x.device)
        return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x * 2, (x + shift,))

    compiled = torch.compile(choose, fullgraph=True)
    for sign in (1, -1):
        assert_matches_cpu(choose, sign * torch.rand(9), device="openreg:1", compiled=compiled)


def test_random_numbers_follow_the_devices_generator():
    x, host_state = torch.ones(1000, device="openreg"), torch.get_rng_state()
    drop = torch.compile(lambda x: functional.dropout(x) + torch.rand_like(x), fullgraph=True)
    torch.openreg.manual_seed(1)
    first, second = drop(x), drop(x)
    torch.openreg.manual_seed(1)
    assert torch.equal(drop(x), first)
    assert not torch.equal(first, second)
    assert 400 < (first >= 2).sum() < 600
    assert torch.equal(torch.get_rng_state(), host_state)


@pytest.mark.needs("autocast")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(dtype):
    def project(x, weight):
        with torch.autocast("openreg", dtype):
            hidden = (x @ weight).relu()
            return hidden, hidden.softmax(1)

    inputs = torch.rand(2, 4, 4).to("openreg")
    results = torch.compile(project, fullgraph=True)(*inputs)
    assert [result.dtype for result in results] == [dtype, torch.float32]
    torch.testing.assert_close(results, project(*inputs))


@pytest.mark.correct_program
@pytest.mark.parametrize("kind", ["convolution", "attention"])
def test_a_model_trains_like_the_cpus(kind):
    if kind == "convolution":
        layers = nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)
        x = torch.randn(3, 2, 6, 6).contiguous(memory_format=torch.channels_last)
    else:
        layers = nn.Embedding(9, 8), nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True)
        x = torch.randint(9, (3, 5))

    def train(device):
        model = copy.deepcopy(nn.Sequential(*layers, nn.Flatten())).to(device)
        forward = torch.compile(model, fullgraph=True, disable=device == "cpu")
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            labels = torch.arange(3, device=device)
            functional.cross_entropy(forward(x.to(device)), labels).backward()
            optimizer.step()
        return model.cpu().state_dict()

    torch.testing.assert_close(train("openreg"), train("cpu"))


@pytest.mark.correct_program
def test_operators_whose_lowering_depends_on_the_device():
    def several(x, index):
        padded = functional.pad(torch.cat([x, x.flip(0) * 2]), (1, 2))
        summed = torch.zeros_like(x).index_add(0, index, x)
        return x.t().argmax(), padded.var(0), summed.cumsum(1), x.sort().values / 3

    assert_matches_cpu(several, torch.randn(5, 7).requires_grad_(), torch.tensor([1, 1, 0, 4, 2]))


@pytest.mark.needs("composed")
@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_attention_of_any_length_has_the_gradient_of_its_own_draw(dropout):
    attend = torch.compile(
        lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, dropout_p=dropout),
        dynamic=True,
        fullgraph=True,
    )
    with torch._dynamo.config.patch(error_on_recompile=True):
        for length in (5, 7):
            q, k, v = (torch.randn(2, 3, length, 4, device="openreg") for _ in range(3))
            result = attend(q, k, v.requires_grad_())
            (gradient,) = torch.autograd.grad(result.sum(), v)
            torch.testing.assert_close((gradient * v).sum(), result.sum())  # It is linear in `v`.


def test_a_cpu_scalar_may_come_first():
    def function(s, x, y):
        results = [s * x, (1 - s) / x, s**x, s.maximum(x), (s > x).float(), s.atan2(x)]
        results += [torch.where(s > 0, x, y), torch.where(x > y, s, y), torch.lerp(x, y, s)]
        return torch.stack(results), s + s, x.mul_(1 - s * s)

    def run(function, device):
        s, y = torch.tensor(0.25, requires_grad=True), torch.ones(8, device=device)
        stacked, on_host, x = function(s, torch.arange(1.0, 9, device=device), y)
        assert (stacked.device.type, on_host.device.type) == (device, "cpu")
        return stacked.cpu(), on_host, x.cpu()

    with torch.no_grad():
        actual = run(torch.compile(function, fullgraph=True), "openreg")
        torch.testing.assert_close(actual, run(function, "cpu"))

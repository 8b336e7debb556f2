"""What a graph computes, and with which memory."""

import copy
import gc

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import openreg
from openreg._testing import fallback_mode, hold

DEVICE = "openreg"


def capture(function, **options):
    graph = torch.openreg.Graph()
    with torch.openreg.graph(graph, **options):
        result = function()
    return graph, result


def test_capture_runs_nothing_and_each_replay_runs_once(fallback):
    x = torch.zeros(4, device=DEVICE)
    graph, _ = capture(lambda: x.add_(1).cumsum_(0))  # A native kernel, then the fallback.
    expected = torch.zeros(4)
    for _ in range(3):
        assert_close(x.cpu(), expected)
        graph.replay()
        expected.add_(1).cumsum_(0)


def test_the_device_generic_graph():
    x = torch.ones(4, device=DEVICE)
    stream, graph = torch.Stream(), torch.accelerator.Graph()
    with stream, graph:
        assert stream.is_capturing()
        assert torch.openreg.is_current_stream_capturing()
        assert not torch.openreg.default_stream().is_capturing()
        y = x.sin() * 2
    assert not stream.is_capturing()
    x.fill_(3)
    graph.replay()
    assert_close(y.cpu(), torch.full((4,), 3.0).sin() * 2)


def select_into(x, index):
    out = torch.empty(0, device=x.device)
    return torch.index_select(x, 1, index, out=out)


OPERATORS = {
    "results of two dtypes": lambda x, i: x.sort(dim=1),
    "a list of results": lambda x, i: torch._foreach_exp([x, x[0]]),
    "a list in place": lambda x, i: (torch._foreach_mul_([x[0], x[2]], 2), x)[1],
    "a list of indices": lambda x, i: x[:, i],
    "assignment": lambda x, i: x.index_put_((i,), x[0].clone()),
    "a resized out": select_into,
    "a factory": lambda x, i: torch.arange(6, device=x.device) + x,
    "a strided result": lambda x, i: x.t().cos(),
    "a CPU scalar": lambda x, i: torch.atan2(x, torch.tensor(2.0)),
    "a Python scalar": lambda x, i: x.half().fmod(0.3),
    "a conjugate": lambda x, i: torch.fft.fft(x).conj().exp(),
    "an empty result": lambda x, i: x[:0].cos(),
    "channels last": lambda x, i: functional.conv2d(
        x.view(1, 2, 3, 4).contiguous(memory_format=torch.channels_last), x.view(3, 2, 2, 2)
    ),
    "statistics": lambda x, i: functional.batch_norm(x[:2], x[2], x[3], training=True) + x[2],
    "attention": lambda x, i: functional.scaled_dot_product_attention(*[x[None, None]] * 3),
    "a kernel that rejects zeros": lambda x, i: 7 // (i + 1),
    "one that rejects ones too": lambda x, i: torch.repeat_interleave(i, output_size=5),
    "a grown storage": lambda x, i: x.clone().resize_(100)[:24] + 1,
}


@pytest.mark.parametrize("name", OPERATORS)
def test_a_replay_computes_what_the_cpu_does_from_the_inputs_of_that_time(name):
    x, index = torch.empty(4, 6, device=DEVICE), torch.empty(3, dtype=torch.long, device=DEVICE)
    graph, result = capture(lambda: OPERATORS[name](x, index))
    for seed, indices in enumerate(([3, 0, 2], [2, 3, 0])):
        torch.manual_seed(seed)
        host, host_index = torch.randn(4, 6), torch.tensor(indices)
        x.copy_(host)
        index.copy_(host_index)
        graph.replay()
        expected = OPERATORS[name](host, host_index)
        assert_close(result, expected, check_device=False, check_stride=True)
        assert_close(x.cpu(), host)


def test_a_cpu_scalar_keeps_its_value_from_the_capture():
    x, scalar = torch.ones(2, device=DEVICE), torch.tensor(2.0)
    graph, results = capture(lambda: (x * scalar, torch.atan2(x, scalar)))
    scalar.fill_(5)
    graph.replay()
    expected = (torch.full((2,), 2.0), torch.ones(2).atan2(torch.tensor(2.0)))
    assert_close(results, expected, check_device=False)


def test_training_by_replay_matches_the_cpu():
    torch.manual_seed(0)
    reference = nn.Sequential(
        nn.Conv2d(2, 4, 3),
        nn.BatchNorm2d(4),
        nn.GELU(),
        nn.Dropout(),
        nn.Flatten(),
        nn.Linear(16, 3),
    )
    model = copy.deepcopy(reference).to(DEVICE)
    batches = [(torch.randn(5, 2, 4, 4), torch.randint(3, (5,))) for _ in range(4)]

    def trainer(model):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

        def step(x, y):
            optimizer.zero_grad()
            loss = functional.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            return loss.detach()

        return step

    torch.manual_seed(1)
    on_cpu = trainer(reference)
    expected = [on_cpu(*batch) for batch in batches]

    step = trainer(model)
    x, y = (tensor.to(DEVICE) for tensor in batches[0])
    losses = [step(x, y).cpu()]
    graph, loss = capture(lambda: step(x, y))
    for batch in batches[1:]:
        x.copy_(batch[0])
        y.copy_(batch[1])
        graph.replay()
        losses.append(loss.cpu())
    assert_close(losses, expected)
    assert_close(model.state_dict(), reference.state_dict(), check_device=False)


def test_attention_dropout_and_a_capturable_optimizer_replay_as_they_run():
    x = torch.randn(3, 2, 16).to(DEVICE)

    def weights_after_three_steps(replayed):
        torch.manual_seed(0)
        model = nn.TransformerEncoderLayer(16, 2, 32).to(DEVICE)
        optimizer = torch.optim.AdamW(model.parameters(), eps=1e-3, capturable=True)

        def step():
            optimizer.zero_grad()
            model(x).square().sum().backward()
            optimizer.step()

        step()
        again = capture(step)[0].replay if replayed else step
        again()
        again()
        return model.state_dict()

    assert_close(weights_after_three_steps(True), weights_after_three_steps(False))


@pytest.mark.needs("composed")
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_a_replay_keeps_the_grad_mode_of_its_capture(mode):
    reference, x = nn.LSTM(4, 4), torch.randn(3, 2, 4)
    model, on_device = copy.deepcopy(reference).to(DEVICE), x.to(DEVICE)
    with mode():
        graph, (y, _) = capture(lambda: model(on_device))
    with torch.set_grad_enabled(mode is not torch.enable_grad):
        graph.replay()
    assert_close(y.cpu(), reference(x)[0])


@pytest.mark.parametrize("own_generator", [False, True])
def test_random_operators_advance_at_replay_only(own_generator):
    def draws(device, generator):
        options = {"device": device, "generator": generator}
        return torch.rand(5, **options), torch.randn(20, **options), torch.randperm(9, **options)

    generator = torch.Generator(DEVICE).manual_seed(3) if own_generator else None
    torch.manual_seed(3)
    host_state = torch.get_rng_state()
    graph, results = capture(lambda: draws(DEVICE, generator))
    reference = torch.Generator().manual_seed(3)
    for _ in range(2):
        graph.replay()
        assert_close(results, draws("cpu", reference), check_device=False)
    assert_close(draws(DEVICE, generator), draws("cpu", reference), check_device=False)
    assert torch.equal(torch.get_rng_state(), host_state)


def test_copies_of_pinned_memory_are_replayed():
    source, target = torch.zeros(3).pin_memory(), torch.zeros(3).pin_memory()
    graph, _ = capture(
        lambda: target.copy_(source.to(DEVICE, non_blocking=True) + 1, non_blocking=True)
    )
    assert target.tolist() == [0, 0, 0]
    source.fill_(4)
    graph.replay()
    torch.openreg.synchronize()
    assert target.tolist() == [5, 5, 5]


def test_a_side_stream_joins_the_capture():
    x, side = torch.ones(3, device=DEVICE), torch.openreg.Stream()

    def fork_and_join():
        main = torch.openreg.current_stream()
        side.wait_stream(main)
        with torch.openreg.stream(side):
            assert torch.openreg.is_current_stream_capturing()
            branch = x * 2
        other = x + 1
        main.wait_stream(side)
        return branch * other

    graph, y = capture(fork_and_join)
    assert not side.is_capturing()
    x.fill_(3)
    graph.replay()
    assert y.tolist() == [24] * 3


@pytest.mark.needs("kernels")
def test_a_replay_is_queued_on_the_current_stream_and_outlives_its_graph():
    x, stream = torch.zeros(2, device=DEVICE), torch.openreg.Stream()
    graph, _ = capture(lambda: x.add_(x + 1))
    with hold(stream), torch.openreg.stream(stream):
        graph.replay()
        del graph
        with torch.openreg.stream(torch.openreg.default_stream()):
            assert x.tolist() == [0, 0]
    stream.synchronize()
    assert x.tolist() == [1, 1]


def test_a_graph_replays_on_its_own_device():
    x = torch.ones(2, device="openreg:1")
    with torch.openreg.device(1):
        graph, y = capture(lambda: x.exp() + torch.ones(2, device=DEVICE))
    graph.replay()
    assert y.device == x.device
    assert_close(y.cpu(), torch.ones(2).exp() + 1)


@pytest.mark.needs("memory_history")
def test_what_a_capture_freed_is_kept_from_others_until_the_graph_ends():
    x, stream = torch.ones(1 << 20, device=DEVICE), torch.openreg.Stream()
    addresses = set()

    def chain():
        y = x
        for _ in range(8):
            y = y.cos()
            addresses.add(y.data_ptr())
        return y

    graph, y = capture(chain, stream=stream)
    pool = graph.pool()
    assert len(addresses) == 2
    torch.openreg.empty_cache()
    with torch.openreg.stream(stream):
        others = [torch.zeros_like(x) for _ in range(4)]
        allocated = torch.openreg.memory_stats()["allocation.all.allocated"]
        graph.replay()
        assert torch.openreg.memory_stats()["allocation.all.allocated"] == allocated
        assert not any(other.any() for other in others)

    del graph
    torch.openreg.empty_cache()
    assert torch.openreg.memory_snapshot(pool)  # It holds the result.
    assert 0 < y[0].item() < 1
    del y
    gc.collect()
    torch.openreg.empty_cache()
    assert not torch.openreg.memory_snapshot(pool)


def test_graphs_can_share_a_pool():
    x, addresses = torch.ones(8, device=DEVICE), []
    pool = torch.openreg.graph_pool_handle()

    def work():
        addresses.append((x + 1).data_ptr())

    graphs = [capture(work, pool=each)[0] for each in (pool, pool, None)]
    assert graphs[0].pool() == graphs[1].pool() == pool != graphs[2].pool()
    assert addresses[0] == addresses[1] != addresses[2]


@pytest.mark.parametrize("has_fake", [False, True])
def test_a_custom_cpu_operator_is_replayed(has_fake):
    seen = []

    def kernel(x):
        seen.append(x.tolist())
        return x * 3

    x = torch.ones(2, device=DEVICE)
    with torch.library._scoped_library("graph_test", "FRAGMENT") as library:
        library.define("triple(Tensor x) -> Tensor")
        library.impl("triple", kernel, "CPU")
        if has_fake:
            library.impl("triple", torch.empty_like, "Meta")
        graph, y = capture(lambda: torch.ops.graph_test.triple(x))
        assert seen == ([] if has_fake else [[0, 0]])
        graph.replay()
        assert y.tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="graph_test::triple"):
        graph.replay()


def test_the_fallback_setting_applies_to_a_capture():
    x = torch.ones(2, device=DEVICE)
    with fallback_mode("error"), pytest.raises(NotImplementedError, match="OPENREG_FALLBACK"):
        capture(lambda: x.cumsum(0))


@pytest.mark.needs("sanitizer")
def test_the_sanitizer_accepts_a_correct_replay(sanitized):
    x = torch.ones(4, device=DEVICE)
    graph, y = capture(lambda: torch.cat([x.cos(), torch.rand_like(x) * 0]).flip(0) + 1)
    graph.replay()
    assert_close(y.cpu(), torch.cat([torch.zeros(4), torch.ones(4).cos()]) + 1)


@pytest.mark.needs("sanitizer")
@pytest.mark.parametrize(
    "function",
    [
        lambda cache, x: torch.cat([cache, x])[4:] * 2,
        lambda cache, x: torch.cat([x * 2, cache])[:4],
        lambda cache, x: torch.where(x < 0, cache, x * 2),  # The mask is gone.
        lambda cache, x: (x * 0).index_copy_(0, torch.arange(4, device=DEVICE), cache)[:1] + x,
    ],
)
def test_the_sanitizer_accepts_a_replay_whose_temporaries_are_gone(function, sanitized):
    cache, x = torch.empty(4, device=DEVICE), torch.ones(4, device=DEVICE)
    cache[:2] = 1
    graph, y = capture(lambda: function(cache, x))
    graph.replay()
    assert (x + y).tolist() == [3] * 4


@pytest.mark.needs("sanitizer")
def test_the_sanitizer_sees_a_result_read_before_any_replay():
    x = torch.ones(4, device=DEVICE)
    with pytest.raises(openreg.HazardError, match="uninitialized-read"), openreg.sanitize():
        _, y = capture(x.cos)
        y + 1


@pytest.mark.needs("sanitizer")
def test_the_sanitizer_sees_a_replay_race():
    x = torch.ones(4, device=DEVICE)
    graph, _ = capture(lambda: x + 1)
    with pytest.raises(openreg.HazardError, match="stream-race"), openreg.sanitize():
        x.fill_(2)
        with torch.openreg.stream(torch.openreg.Stream()):
            graph.replay()


def test_the_dump_lists_the_operators(tmp_path):
    x = torch.ones(4, device=DEVICE)
    graph, _ = capture(lambda: x.cumsum(0).cumprod(0))
    graph.debug_dump(str(tmp_path / "graph.dot"))
    text = (tmp_path / "graph.dot").read_text()
    assert 0 < text.index("cumsum") < text.index("cumprod") < text.index("0 -> 1")
    with pytest.raises(RuntimeError, match="Cannot write"):
        graph.debug_dump(str(tmp_path / "missing" / "graph.dot"))


@pytest.mark.needs("cuda_mode")
def test_cuda_graphs_in_cuda_mode():
    with openreg.as_cuda():
        x = torch.ones(2, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=torch.cuda.graph_pool_handle()):
            assert torch.cuda.is_current_stream_capturing()
            y = x + torch.arange(2, device="cuda")
        x.fill_(5)
        graph.replay()
        assert y.tolist() == [5, 6]


@pytest.mark.needs("cuda_mode")
@pytest.mark.filterwarnings("ignore:The AccumulateGrad")  # torch keeps the captured nodes alive.
def test_graphed_callables_in_cuda_mode():
    reference = nn.Sequential(nn.Linear(3, 4), nn.Tanh())
    x = torch.randn(2, 3)
    with openreg.as_cuda():
        model = copy.deepcopy(reference).cuda()
        model = torch.cuda.make_graphed_callables(model, (torch.zeros(2, 3).cuda(),))
        y = model(x.cuda())
        y.sum().backward()
    reference(x).sum().backward()
    assert_close(y.cpu(), reference(x))
    assert_close(model[0].weight.grad.cpu(), reference[0].weight.grad)

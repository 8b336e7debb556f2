"""What CUDA refuses around a capture."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from openreg._testing import hold

DEVICE = "openreg"
NOT_PERMITTED = "operation not permitted when stream is capturing"


def recorded_event():
    return torch.openreg.current_stream().record_event()


def hold_the_stream():
    with hold(torch.openreg.current_stream()):
        pass


FORBIDDEN = {
    "item": lambda x: x[0].item(),
    "download": lambda x: x.cpu(),
    "pageable download": lambda x: torch.empty(4).copy_(x, non_blocking=True),
    "upload": lambda x: torch.ones(4).to(DEVICE),
    "pageable upload": lambda x: torch.ones(4).to(DEVICE, non_blocking=True),
    "blocking pinned upload": lambda x: x.copy_(torch.ones(4).pin_memory()),
    "nonzero": lambda x: x.nonzero(),
    "mask": lambda x: x[x > 0],
    "unique": lambda x: x.unique(),
    "equal": lambda x: torch.equal(x, x + 1),
    "sparse": lambda x: x.to_sparse(),
    "device sync": lambda x: torch.openreg.synchronize(),
    "stream sync": lambda x: torch.openreg.current_stream().synchronize(),
    "stream query": lambda x: torch.openreg.current_stream().query(),
    "event sync": lambda x: recorded_event().synchronize(),
    "event query": lambda x: recorded_event().query(),
    "another seed": lambda x: torch.openreg.manual_seed(torch.openreg.initial_seed() ^ 1),
    "generator state": lambda x: torch.openreg.set_rng_state(torch.get_rng_state()),
    "a kernel that waits for the host": lambda x: hold_the_stream(),
}


@pytest.mark.parametrize("name", FORBIDDEN)
def test_a_forbidden_call_raises_and_the_graph_can_be_captured_again(name):
    x, graph = torch.ones(4, device=DEVICE), torch.openreg.Graph()
    with pytest.raises(RuntimeError, match=NOT_PERMITTED), torch.openreg.graph(graph):
        x.mul_(2)
        FORBIDDEN[name](x)
    assert torch.openreg.current_stream() == torch.openreg.default_stream()
    with pytest.raises(RuntimeError, match="without a preceding successful capture"):
        graph.replay()
    with torch.openreg.graph(graph):
        x.add_(1)
    graph.replay()
    assert x.tolist() == [2] * 4


def test_a_caught_error_still_spoils_the_capture():
    x = torch.ones(1, device=DEVICE)
    with (
        pytest.raises(RuntimeError, match=r"previous error.*aten::item"),
        torch.openreg.graph(torch.openreg.Graph()),
        pytest.raises(RuntimeError, match=NOT_PERMITTED),
    ):
        x.item()
    assert x.item() == 1


def test_a_wrong_argument_raises_at_capture():
    x = torch.ones(2, 3, device=DEVICE)
    with pytest.raises(IndexError, match="Dimension"), torch.openreg.graph(torch.openreg.Graph()):
        x.sort(5)


def test_shapes_that_depend_on_data_undeclared_raise_at_replay():
    x, graph = torch.ones(3, device=DEVICE), torch.openreg.Graph()
    with torch.library._scoped_library("graph_test", "FRAGMENT") as library:
        library.define("positive(Tensor x) -> Tensor")
        library.impl("positive", lambda x: x[x > 0], "CPU")
        with torch.openreg.graph(graph):
            torch.ops.graph_test.positive(x)
        with pytest.raises(RuntimeError, match="shapes depend on data"):
            graph.replay()


def test_an_exception_from_a_fake_kernel_reaches_the_caller():
    def fake(x):
        raise KeyError("from the fake")

    x = torch.ones(3, device=DEVICE)
    with torch.library._scoped_library("graph_test", "FRAGMENT") as library:
        library.define("broken(Tensor x) -> Tensor")
        library.impl("broken", torch.clone, "CPU")
        library.impl("broken", fake, "Meta")
        with pytest.raises(KeyError, match="fake"), torch.openreg.graph(torch.openreg.Graph()):
            torch.ops.graph_test.broken(x)
    assert x.sum().item() == 3


def test_a_side_stream_must_be_waited_for():
    x, side = torch.ones(1, device=DEVICE), torch.openreg.Stream()
    with pytest.raises(RuntimeError, match="unjoined"), torch.openreg.graph(torch.openreg.Graph()):
        side.wait_stream(torch.openreg.current_stream())
        with torch.openreg.stream(side):
            x.add_(1)
    assert not side.is_capturing()
    assert x.item() == 1


def test_a_capture_cannot_depend_on_other_work_nor_a_default_stream_on_it():
    outside = recorded_event()
    with (
        pytest.raises(RuntimeError, match="uncaptured"),
        torch.openreg.graph(torch.openreg.Graph()),
    ):
        outside.wait()
    with pytest.raises(RuntimeError, match="default"), torch.openreg.graph(torch.openreg.Graph()):
        recorded_event().wait(torch.openreg.default_stream())


@pytest.mark.parametrize(
    ("mode", "here", "elsewhere"),
    [("global", False, False), ("thread_local", False, True), ("relaxed", True, True)],
)
def test_the_error_mode_says_who_may_wait_for_another_stream(mode, here, elsewhere):
    x = torch.ones(1, device=DEVICE)

    def read():
        with torch.openreg.stream(torch.openreg.default_stream()):
            return x.item()

    def is_allowed(call):
        try:
            with torch.openreg.graph(torch.openreg.Graph(), capture_error_mode=mode):
                x.add_(1)
                return call() == 1
        except RuntimeError as error:
            assert NOT_PERMITTED in str(error)
            return False

    with ThreadPoolExecutor(1) as pool:
        assert is_allowed(read) == here
        assert is_allowed(lambda: pool.submit(read).result()) == elsewhere


def test_calls_out_of_order():
    x, graph, other = torch.ones(1, device=DEVICE), torch.openreg.Graph(), torch.openreg.Graph()
    for call in (graph.replay, graph.pool, graph.instantiate, graph.capture_end):
        with pytest.raises(RuntimeError, match="without a preceding"):
            call()
    with pytest.raises(RuntimeError, match="non-default stream"):
        graph.capture_begin()
    stream = torch.openreg.Stream()
    with torch.openreg.stream(stream):
        graph.capture_begin()
        x.add_(1)
        with pytest.raises(RuntimeError, match="already capturing"):
            other.capture_begin()
    with pytest.raises(RuntimeError, match="same stream"):
        graph.capture_end()
    with torch.openreg.stream(stream):
        graph.capture_end()
        with pytest.raises(RuntimeError, match="already owns"):
            graph.capture_begin()
    with pytest.raises(RuntimeError, match="A replay cannot"), torch.openreg.graph(other):
        graph.replay()
    graph.replay()
    assert x.item() == 2


def test_dropping_a_graph_ends_its_capture():
    with torch.openreg.stream(torch.openreg.Stream()):
        graph = torch.openreg.Graph()
        graph.capture_begin()
        del graph
        assert torch.ones(1, device=DEVICE).item() == 1


def test_an_empty_graph_warns():
    with pytest.warns(UserWarning, match="empty"), torch.openreg.graph(torch.openreg.Graph()):
        pass


def test_only_the_graph_drops_the_prefix_of_cudas_name():
    assert set(torch.openreg.__all__) - set(dir(torch.cuda)) == {"Graph", "get_amp_supported_dtype"}

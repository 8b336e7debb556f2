"""Graphs: torch's device-generic class, with the signatures of `torch.cuda.CUDAGraph`."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from openreg import _C, _device_module
from openreg._C.graph import capture_event, capture_id
from openreg._device_module._devices import current_device, synchronize
from openreg._device_module._streams import Event, Stream, StreamContext, current_stream
from openreg._device_module._utils import publish
from openreg._device_module.memory import empty_cache
from openreg._simulator.pools import new_pool_id
from openreg._simulator.storages import device_storages

if TYPE_CHECKING:
    from typing_extensions import Self

_by_capture: weakref.WeakValueDictionary[int, Graph] = weakref.WeakValueDictionary()


def graph_pool_handle() -> tuple[int, int]:
    """The id of a new memory pool, which several graphs can be given to share."""
    return new_pool_id()


def is_current_stream_capturing() -> bool:
    """Whether work on the current stream goes into a graph. Does not initialize."""
    return _C.is_initialized() and current_stream().is_capturing()


class Graph(torch.accelerator.Graph):
    """Work that is captured once, without running, and replayed on the same addresses."""

    _inputs: Collection[StorageWeakRef] = ()
    _events: tuple[Event, ...] = ()  # The external ones, which its nodes point to.

    def __new__(cls, keep_graph: bool = False, num_rng_states: int = 8) -> Self:
        return super().__new__(cls, keep_graph)

    def __init__(self, keep_graph: bool = False, num_rng_states: int = 8) -> None:
        """Neither argument matters here: a graph needs no building, and takes any generators."""
        super().__init__(keep_graph)

    def capture_begin(
        self, pool: tuple[int, int] | None = None, capture_error_mode: str = "global"
    ) -> None:
        """Starts to capture the current stream, which must not be the default one."""
        self._inputs = ()
        base: Any = torch._C._acceleratorGraph
        base.capture_begin(self, pool=pool, capture_error_mode=capture_error_mode)
        self._events = ()
        _by_capture[capture_id(current_stream())] = self

    def replay(self) -> None:
        """Runs the captured work on the current stream."""
        if any(each.expired() for each in self._inputs):
            raise RuntimeError(
                "The graph's replay would use a dead tensor: an input has been freed"
            )
        super().replay()

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Only checks its argument: a replay advances every generator that it uses."""
        if not isinstance(generator, torch.Generator) or generator.device.type == "cpu":
            raise RuntimeError(f"Expected an openreg generator, but got {generator!r}")


def _joining_graphs(method: Callable[..., None], records: bool) -> Any:
    """`Event.record` or `Event.wait`, of which a capture makes a node if the event is external."""

    @functools.wraps(method)
    def join(self: Event, stream: torch.Stream | None = None) -> None:
        stream = current_stream() if stream is None else stream
        owner = _by_capture.get(capture_id(stream)) if self._is_external else None
        if owner is None:
            method(self, stream)
        else:
            owner._events += (self,)
            capture_event(self, stream, records)

    return join


class _InputFinder(TorchDispatchMode):
    """Notes the device memory that operators use, and that none of them made."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs: set[StorageWeakRef] = set()
        self._made: set[StorageWeakRef] = set()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.inputs |= device_storages(tree_leaves((args, kwargs))) - self._made
        result = op(*args, **(kwargs or {}))
        self._made |= device_storages(tree_leaves(result))
        return result


@functools.cache
def _capture_stream(device: int) -> Stream:
    """Always the same, since graphs that share a pool reuse its blocks only on one stream."""
    return Stream(device)


class graph:
    """A context that captures its work into `cuda_graph`, on `stream` or else on a side stream.

    With `check_input_liveness`, a replay raises if a tensor from before the capture has been freed.
    """

    default_capture_stream: torch.Stream | None = None

    def __init__(
        self,
        cuda_graph: Graph,
        pool: tuple[int, int] | None = None,
        stream: torch.Stream | None = None,
        capture_error_mode: str = "global",
        enable_annotations: bool = False,
        annotation_config: dict[str, Any] | None = None,
        check_input_liveness: bool = False,
    ) -> None:
        if enable_annotations:
            raise NotImplementedError("openreg graphs have no annotations, which need CUPTI")
        self.cuda_graph = cuda_graph
        self.capture_stream = (
            stream or self.default_capture_stream or _capture_stream(current_device())
        )
        self._checks_inputs = check_input_liveness
        self._pool = pool
        self._mode = capture_error_mode
        self._exit = contextlib.ExitStack()

    def __enter__(self) -> None:
        with contextlib.ExitStack() as stack:
            stack.enter_context(StreamContext(self.capture_stream))
            synchronize()
            empty_cache()
            self.cuda_graph.capture_begin(self._pool, self._mode)
            if self._checks_inputs:
                self.cuda_graph._inputs = stack.enter_context(_InputFinder()).inputs
            self._exit = stack.pop_all()

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        with self._exit:
            if kind is None:
                self.cuda_graph.capture_end()
            else:  # The block's own exception says more, and half a graph is of no use.
                self.cuda_graph.reset()


def register() -> None:
    Event.record = _joining_graphs(Event.record, records=True)  # type: ignore[method-assign]
    Event.wait = _joining_graphs(Event.wait, records=False)  # type: ignore[method-assign]
    publish(_device_module, Graph, graph, graph_pool_handle, is_current_stream_capturing)

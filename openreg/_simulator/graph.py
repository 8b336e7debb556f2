"""Graphs: torch's device-generic class, with the signatures of `torch.cuda.CUDAGraph`."""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING, Any

import torch

from openreg import _C, _device_module
from openreg._device_module._devices import current_device, synchronize
from openreg._device_module._streams import Stream, StreamContext, current_stream
from openreg._device_module._utils import new_pool_id, publish
from openreg._device_module.memory import empty_cache

if TYPE_CHECKING:
    from typing_extensions import Self


def graph_pool_handle() -> tuple[int, int]:
    """The id of a new memory pool, which several graphs can be given to share."""
    return new_pool_id()


def is_current_stream_capturing() -> bool:
    """Whether work on the current stream goes into a graph. Does not initialize."""
    return _C.is_initialized() and current_stream().is_capturing()


class Graph(torch.accelerator.Graph):
    """Work that is captured once, without running, and replayed on the same addresses."""

    def __new__(cls, keep_graph: bool = False, num_rng_states: int = 8) -> Self:
        return super().__new__(cls, keep_graph)

    def __init__(self, keep_graph: bool = False, num_rng_states: int = 8) -> None:
        """Neither argument matters here: a graph needs no building, and takes any generators."""
        super().__init__(keep_graph)

    def capture_begin(
        self, pool: tuple[int, int] | None = None, capture_error_mode: str = "global"
    ) -> None:
        """Starts to capture the current stream, which must not be the default one."""
        base: Any = torch._C._acceleratorGraph
        base.capture_begin(self, pool=pool, capture_error_mode=capture_error_mode)

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Only checks its argument: a replay advances every generator that it uses."""
        if not isinstance(generator, torch.Generator) or generator.device.type == "cpu":
            raise RuntimeError(f"Expected an openreg generator, but got {generator!r}")


@functools.cache
def _capture_stream(device: int) -> Stream:
    """Always the same, since graphs that share a pool reuse its blocks only on one stream."""
    return Stream(device)


class graph:
    """A context that captures its work into `cuda_graph`, on `stream` or else on a side stream."""

    def __init__(
        self,
        cuda_graph: Graph,
        pool: tuple[int, int] | None = None,
        stream: torch.Stream | None = None,
        capture_error_mode: str = "global",
        enable_annotations: bool = False,
    ) -> None:
        if enable_annotations:
            raise NotImplementedError("openreg graphs have no annotations, which need CUPTI")
        self.cuda_graph = cuda_graph
        self.capture_stream = _capture_stream(current_device()) if stream is None else stream
        self._pool = pool
        self._mode = capture_error_mode
        self._exit = contextlib.ExitStack()

    def __enter__(self) -> None:
        with contextlib.ExitStack() as stack:
            stack.enter_context(StreamContext(self.capture_stream))
            synchronize()
            empty_cache()
            self.cuda_graph.capture_begin(self._pool, self._mode)
            self._exit = stack.pop_all()

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        with self._exit:
            if kind is None:
                self.cuda_graph.capture_end()
            else:  # The block's own exception says more, and half a graph is of no use.
                self.cuda_graph.reset()


def register() -> None:
    publish(_device_module, Graph, graph, graph_pool_handle, is_current_stream_capturing)

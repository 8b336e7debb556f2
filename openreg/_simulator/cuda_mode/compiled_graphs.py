"""`torch.compile(mode="reduce-overhead")`: graphs, whose outputs last until the next step.

torch's own graph trees need NVIDIA's allocator. Here an inference graph is captured on its second
call, and each replay's outputs are copies. Training graphs are not captured. Either way, a new
step takes the last one's outputs away, as CUDA's replays would overwrite them.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from openreg._C import cuda_runtime
from openreg._simulator.cuda_mode.patches import Patches
from openreg._simulator.storages import device_storages

Boxed = Callable[[list[Any]], Sequence[Any]]

_OVERWRITTEN = (
    "Error: accessing tensor output of CUDAGraphs that has been overwritten by a subsequent run. "
    "To keep an output, clone it outside of torch.compile()."
)


@dataclass
class _Step:
    """A top-level call of compiled code, or all between two `cudagraph_mark_step_begin`s."""

    number: int = 0
    awaits_backward: bool = False
    outputs: list[StorageWeakRef] = field(default_factory=list)

    def advance(self) -> None:
        trees = sys.modules.get("torch._inductor.cudagraph_trees")
        marks = trees.MarkStepBox.mark_step_counter if trees else 0
        number = marks or torch._dynamo.mutation_guard.GenerationTracker.generation
        if number != self.number and (marks or not self.awaits_backward):
            for output in self.outputs:
                if (storage := torch.UntypedStorage._new_with_weak_ptr(output.cdata)) is not None:
                    cuda_runtime.forbid_access(storage, _OVERWRITTEN)
            self.outputs, self.awaits_backward = [], False
        self.number = number


def _copy(value: Any) -> Any:
    """With its strides, which compiled code relies on."""
    if not isinstance(value, Tensor):
        return value
    storage = value.untyped_storage().clone()
    return value.new_empty(0).set_(storage, value.storage_offset(), value.shape, value.stride())


class _Recording:
    def __init__(self, run: Boxed, inputs: list[Any], static: set[int]) -> None:
        self._buffers = {
            at: torch.empty_strided(each.shape, each.stride(), dtype=each.dtype, device=each.device)
            for at, each in enumerate(inputs)
            if isinstance(each, Tensor) and at not in static
        }
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._outputs = run([self._buffers.get(at, each) for at, each in enumerate(inputs)])

    def replay(self, inputs: list[Any]) -> list[Any]:
        for at, buffer in self._buffers.items():
            # An expanded input has each element once in memory, and must be written so.
            once = tuple(slice(0, 1 if stride == 0 else None) for stride in buffer.stride())
            buffer[once].copy_(inputs[at][once])
        self._graph.replay()
        return [_copy(each) for each in self._outputs]


class _Graphed:
    def __init__(self, run: Boxed, step: _Step, static: set[int], is_inference: bool) -> None:
        self._run = run
        self._step = step
        self._static = static
        self._is_inference = is_inference
        self._can_capture = is_inference
        # By sizes: the static inputs' addresses, and the recording, once the first call is past.
        self._recordings: dict[tuple[int, ...], tuple[list[int], _Recording | None]] = {}

    def __call__(self, inputs: list[Any]) -> Sequence[Any]:
        if torch.cuda.is_current_stream_capturing():
            return self._run(inputs)
        self._step.advance()
        given = device_storages(inputs)
        recording = self._find_recording(inputs) if self._can_capture else None
        outputs = recording.replay(inputs) if recording else self._run(inputs)
        made = device_storages(outputs)
        self._can_capture &= made.isdisjoint(given)  # A copy would no longer be an alias.
        if self._can_capture or not self._is_inference:
            self._step.outputs += made - given
        self._step.awaits_backward |= not self._is_inference
        return outputs

    def _find_recording(self, inputs: list[Any]) -> _Recording | None:
        sizes = tuple(each for each in inputs if isinstance(each, int))
        addresses = [inputs[at].data_ptr() for at in self._static if isinstance(inputs[at], Tensor)]
        known, recording = self._recordings.get(sizes, (None, None))
        try:
            if known != addresses:
                recording = None
            elif recording is None:
                recording = _Recording(self._run, inputs, self._static)
        except RuntimeError:  # As torch leaves out a graph that waits for the device.
            self._can_capture = False
        self._recordings[sizes] = addresses, recording
        return recording


def _run_backward(run: Boxed, step: _Step, inputs: list[Any]) -> Sequence[Any]:
    step.awaits_backward = False
    return run(inputs)


def _change_compiled_graphs(patches: Patches, module: ModuleType) -> None:
    finish, step = module.CompiledFxGraph.post_compile, _Step()

    @functools.wraps(finish)
    def finish_with_graphs(graph: Any, *args: Any, **kwargs: Any) -> None:
        finish(graph, *args, **kwargs)
        options, run = graph.fx_kwargs, graph.current_callable
        static = set(options.get("static_input_idxs") or ())
        if not module.config.triton.cudagraphs or set(graph.device_types) != {"openreg"}:
            return
        if options.get("is_backward"):
            graph.current_callable = functools.partial(_run_backward, run, step)
        elif static.issuperset(graph.mutated_input_idxs):  # Others would change only a buffer.
            graph.current_callable = _Graphed(run, step, static, bool(options.get("is_inference")))

    patches.set(module.CompiledFxGraph, "post_compile", finish_with_graphs)


def install(patches: Patches) -> None:
    patches.when_imported("torch._inductor.output_code", _change_compiled_graphs)

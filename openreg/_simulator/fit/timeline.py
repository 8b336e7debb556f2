"""Records when the passes, blocks and steps of a run began and ended, in the allocator's time.

With the lifetimes of the allocations, that is what `openreg_tools.fit.changes` works from.
"""

import dataclasses
import functools
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import nn
from torch._C._dynamo.eval_frame import set_eval_frame
from torch.nn.modules import module as hooks
from torch.optim import optimizer as optimizers
from torch.utils._pytree import tree_leaves

from openreg._C import fit
from openreg._simulator.cuda_mode.patches import Patches
from openreg._simulator.fit import labels, layers, modules
from openreg._simulator.fit.compiled import untraced
from openreg._simulator.fit.repeats import Repeats

# Beyond this many allocations, the history keeps only the passes that came nearest to the peak.
_LONG_HISTORY = 100_000
_KEPT_OF_EACH_KIND = 2
# A linear layer outside the blocks that has this many outputs is taken to give logits.
_SMALLEST_VOCABULARY = 8192


@dataclasses.dataclass
class _Call:
    module: nn.Module
    facts: modules.Facts
    start: int


class _Stack(threading.local):
    def __init__(self) -> None:
        self.calls: list[_Call] = []


def _tensors(values: Any) -> list[torch.Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def _outside_compiled_code(hook: Callable[..., None]) -> Callable[..., None]:
    """Dynamo traces it as nothing. After a graph break it runs, and Dynamo leaves it alone."""

    def run(*arguments: Any) -> None:
        if torch.compiler.is_compiling():
            return
        dynamo = set_eval_frame(None)
        try:
            hook(*arguments)
        finally:
            set_eval_frame(dynamo)

    return run


def _is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


class Timeline:
    def __init__(self, repeats: Repeats) -> None:
        self._repeats = repeats
        self._stack = _Stack()
        self._events: defaultdict[str, list[Any]] = defaultdict(list)
        self._state_elements: dict[int, int] = {}
        self._is_stepping = False
        self._step_start = 0
        self._period_start = 0
        self._highest_periods: defaultdict[str, list[tuple[int, int, int]]] = defaultdict(list)

    def install(self, patches: Patches) -> None:
        backward = torch.autograd.backward

        @functools.wraps(backward)
        def timed_backward(*args: Any, **kwargs: Any) -> None:
            start = fit.now()
            backward(*args, **kwargs)
            if not _is_in_backward():  # Not a checkpoint's inner pass.
                labels.label_models()
                self._events["backwards"].append((start, fit.now()))
                self._end_period("backward")

        patches.set(torch.autograd, "backward", timed_backward)
        optimizers.register_optimizer_step_pre_hook(untraced(self._begin_step))
        optimizers.register_optimizer_step_post_hook(untraced(self._end_step))
        enter, leave = _outside_compiled_code(self._enter), _outside_compiled_code(self._leave)
        hooks.register_module_forward_pre_hook(enter)
        hooks.register_module_forward_hook(leave, with_kwargs=True, always_call=True)
        patches.when_imported("torch._dynamo.output_graph", self._time_graphs)

    def describe(self) -> dict[str, Any]:
        return {
            **self._events,
            "modules": [dataclasses.asdict(each) for each in modules.numbered],
            "state_elements": list(self._state_elements.items()),
            "shards": list(labels.shards),
            "ranks": labels.shard_count,
            "kernel_kinds": sorted(fit.kernel_kinds()),
        }

    def _time_graphs(self, patches: Patches, module: ModuleType) -> None:
        compile_graph = module.OutputGraph.call_user_compiler

        @functools.wraps(compile_graph)
        def compile_and_time(output: Any, graph: Any, *args: Any, **kwargs: Any) -> Any:
            found = layers.find(graph.graph)
            compiled = compile_graph(output, graph, *args, **kwargs)
            if len(found.inputs) < 2 or not torch.is_grad_enabled():
                return compiled

            @functools.wraps(compiled)
            def timed(*inputs: Any) -> Any:
                start = fit.now()
                results = compiled(*inputs)
                if not _is_in_backward():
                    self._events["graphs"].append((start, fit.now(), *found))
                return results

            return timed

        patches.set(module.OutputGraph, "call_user_compiler", compile_and_time)

    def _begin_step(self, *arguments: object) -> None:
        if not self._is_stepping:
            self._step_start, self._is_stepping = fit.now(), True

    def _end_step(self, optimizer: torch.optim.Optimizer, *arguments: object) -> None:
        self._note_state(optimizer)
        if not labels.is_in_step():  # One optimizer may call another.
            self._is_stepping = False
            self._events["steps"].append((self._step_start, fit.now()))
            self._end_period("step")

    def _note_state(self, optimizer: torch.optim.Optimizer) -> None:
        """The part that an 8-bit optimizer would quantize."""
        spared = set()
        if "transformers.trainer" in sys.modules:  # It keeps the state of embeddings in float32.
            embeddings = (each for each in modules.live.values() if isinstance(each, nn.Embedding))
            spared = {id(each.weight) for each in embeddings}
        for parameter, state in optimizer.state.items():
            if not isinstance(parameter, torch.Tensor):
                continue
            for value in _tensors(state):
                if value.is_floating_point() and value.shape == parameter.shape:
                    local = getattr(value, "_local_tensor", value)
                    elements = local.numel() * (4 if id(parameter) in spared else 1)
                    self._state_elements |= dict.fromkeys(labels.starts([value]), elements)

    def _end_period(self, kind: str) -> None:
        period = fit.take_recent_peak(), self._period_start, fit.now()
        self._period_start = fit.now()
        if fit.history_length() < _LONG_HISTORY:
            return
        highest = self._highest_periods[kind]
        highest.append(period)
        if len(highest) > _KEPT_OF_EACH_KIND:
            lowest = min(highest)
            highest.remove(lowest)
            fit.forget(*lowest[1:])

    def _enter(self, module: nn.Module, arguments: object) -> None:
        calls = self._stack.calls
        facts = modules.facts_of(module)
        if not calls and "forwards" not in self._events:
            labels.label_models()  # A module may use the weights of one that it does not call.
        labels.label_module(module)
        calls.append(_Call(module, facts, fit.now()))
        fit.set_module(facts.number)

    def _leave(self, module: nn.Module, *inputs_and_output: Any) -> None:
        calls = self._stack.calls
        if not any(each.module is module for each in calls):  # It was entered in compiled code.
            return
        while (call := calls.pop()).module is not module:
            pass
        fit.set_module(calls[-1].facts.number if calls else 0)
        if _is_in_backward():
            return
        *inputs, output = inputs_and_output
        if not calls:
            self._note_forward(call, _tensors(inputs), _tensors(output))
        if not torch.is_grad_enabled():
            return
        if call.facts.block == call.facts.number:
            kept = labels.starts(_tensors(inputs)), labels.starts(_tensors(output))
            self._events["blocks"].append((call.start, fit.now(), *kept))
        elif call.facts.block == 0 and isinstance(module, nn.Linear):
            self._note_head(call, module, output)

    def _note_forward(self, call: _Call, inputs: list[Any], outputs: list[Any]) -> None:
        lengths = Counter(
            each.shape[0]
            for each in inputs
            if each.dim() > 1 and each.is_cuda and not each.is_nested
        )
        batch = int(lengths.most_common(1)[0][0]) if lengths else 0
        is_training = any(each.requires_grad for each in outputs)
        self._events["forwards"].append((call.start, batch, is_training, labels.starts(inputs)))
        if not is_training:
            self._end_period("inference")
        if not torch.is_grad_enabled():
            self._repeats.note_pass(call.module, call.facts.number, fit.now() - call.start)

    def _note_head(self, call: _Call, head: nn.Linear, logits: Any) -> None:
        is_wide = head.out_features >= max(_SMALLEST_VOCABULARY, 2 * head.in_features)
        if is_wide and type(logits) is torch.Tensor and logits.requires_grad and logits.is_cuda:
            weight = head.weight
            gradient = weight.numel() * weight.element_size() if weight.requires_grad else 0
            rows = logits.numel() // head.out_features
            self._events["heads"].append((call.start, rows, head.out_features, gradient))

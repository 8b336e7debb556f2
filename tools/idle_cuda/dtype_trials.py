"""Calls each operator of OpInfo in each dtype, and tries what reaches a kernel on both devices."""

import contextlib
import enum
from collections import defaultdict
from typing import Any, NamedTuple

import torch
from recorder.outcome import describe
from recorder.sweeps import samples
from recorder.sweeps.observing import tensors_in
from recorder.sweeps.operators import bind, samples_of, swept_operators
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map


class Size(enum.IntEnum):
    """Of a call's tensors. Many kernels return early, before they look at the dtype."""

    Empty = 0
    Single = 1
    Several = 2


class Trial(NamedTuple):
    size: Size
    cuda_runs: bool
    cpu_runs: bool


#: By the overload, as in `add.Tensor`, and by the dtype.
Trials = dict[str, dict[str, set[Trial]]]


def _on_cpu(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.is_cuda:
        return torch.zeros(value.shape, dtype=value.dtype)
    return "cpu" if isinstance(value, torch.device) else value


def _lacks_dtype(error: Exception) -> bool:
    return isinstance(error, NotImplementedError) and "\" not implemented for '" in str(error)


def _size_of(tensors: list[torch.Tensor], result: Any) -> Size:
    """As `sizeOf` in the rules' vocabulary, which cannot look at the result."""
    if any(each.numel() == 0 for each in [*tensors[:3], *tensors_in(result)[:1]]):
        return Size.Empty
    return Size.Single if tensors and tensors[0].numel() == 1 else Size.Several


class _Trying(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.dtype = torch.float32
        self.trials: Trials = defaultdict(lambda: defaultdict(set))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        try:
            result = func(*args, **kwargs)
        except Exception as error:
            if _lacks_dtype(error):
                self._try_on_cpu(func, args, kwargs, None, cuda_runs=False)
            raise
        self._try_on_cpu(func, args, kwargs, result, cuda_runs=True)
        return result

    def _computes_in_dtype(self, tensors: list[torch.Tensor], kwargs: dict[str, Any]) -> bool:
        """Masks and indices aside, another dtype might promote the call."""
        others = {each.dtype for each in tensors} - {self.dtype, torch.bool, torch.int64}
        own = kwargs.get("dtype") or (tensors[0].dtype if tensors else None)
        return own == self.dtype and not others

    def _try_on_cpu(self, func: Any, args: Any, kwargs: Any, result: Any, cuda_runs: bool) -> None:
        tensors = tensors_in((args, kwargs))
        is_on_cuda = any(each.is_cuda for each in tensors) or "cuda" in str(kwargs.get("device"))
        is_dense = all(each.layout == torch.strided for each in tensors)
        if not (is_on_cuda and is_dense and self._computes_in_dtype(tensors, kwargs)):
            return
        cpu_runs = True
        try:
            func(*tree_map(_on_cpu, args), **tree_map(_on_cpu, kwargs))
        except Exception as error:
            # Zeros may be invalid, and that is no sign of a difference.
            cpu_runs = cuda_runs and not _lacks_dtype(error)
        if func.namespace == "aten":
            trial = Trial(_size_of(tensors, result), cuda_runs, cpu_runs)
            self.trials[func.__name__][describe(self.dtype)].add(trial)


def try_everything() -> Trials:
    mode = _Trying()
    for op in swept_operators().values():
        for mode.dtype in samples.DTYPES:
            for on_cpu in samples_of(op, mode.dtype):
                call = bind(op, samples.to_cuda(on_cpu))
                with mode, contextlib.suppress(Exception):
                    outputs = [each for each in tensors_in(call()) if each.requires_grad]
                    torch.autograd.backward(outputs, [torch.zeros_like(each) for each in outputs])
    return mode.trials

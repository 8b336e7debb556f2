"""Why a value may differ from the CPU's though the device is right. Asked only when one does."""

from collections.abc import Callable
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

from openreg_tools.check.arguments import is_plain
from openreg_tools.reference import operators
from openreg_tools.reference.calls import signature_of, tensors_of
from openreg_tools.reference.operators import Freedom
from openreg_tools.reference.tolerance import is_inexact, widened


class _Mode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled, and importing it takes seconds."""
        return False


class ConvertingResults(_Mode):
    """A call is many operators, and a device may round the results of each in its own way."""

    def __init__(self, convert: Callable[[Any], Any]) -> None:
        super().__init__()
        self._convert = convert

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        results = func(*args, **kwargs or {})
        if operators.has_values(func) and not func._schema.is_mutable:
            for each in tensors_of(results):
                is_wide = is_inexact(each) and widened(each.dtype) == each.dtype
                if is_wide and is_plain(each) and not each._is_zerotensor():
                    each.copy_(self._convert(each))
        return results


class _FreedomFinder(_Mode):
    def __init__(self) -> None:
        super().__init__()
        self.found = Freedom.NONE

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if operators.has_values(func):
            signature = signature_of(func)
            freedom = operators.freedom_of(signature, signature.bind(args, kwargs))
            self.found = max(self.found, freedom)
        return func(*args, **kwargs)


def freedom_in(run_on_cpu: Callable[[], object]) -> Freedom:
    """The most that any operator of a call leaves to the device."""
    finder = _FreedomFinder()
    with finder:
        run_on_cpu()
    return finder.found

"""Notices when `device_map="auto"` finds no room on the card for all of a model.

That is running out of memory without an `OutOfMemoryError`. The script may cope, with some weights
on the host. If it fails, as it does with a quantized model, `openreg fit` runs it again with all of
them on the card, to learn how much it needs.
"""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from openreg._C import simulator
from openreg._simulator.cuda_mode.patches import Patches

# Transformers has its own copy of Accelerate's function.
_MODULES = ("accelerate.utils.modeling", "transformers.integrations.accelerate")
_OFF_THE_CARD = ("cpu", "disk")
_NOTE = (
    "The device map put some weights on the host or the disk, which is slow. The figures are for "
    "those that it left on the card."
)


def _bytes_under(model: Any, names: list[str]) -> int:
    """As they are before quantization."""
    prefixes = tuple(f"{name}." if name else "" for name in names)
    weights = model.named_parameters()
    return sum(each.nbytes for name, each in weights if f"{name}.".startswith(prefixes))


class Placement:
    def __init__(self, may_offload: bool, note: Callable[[str], None]) -> None:
        self._may_offload, self._note = may_offload, note
        self.has_offloaded = False
        self.overdrawn: dict[str, Any] | None = None  # The first that it kept on the card.

    def install(self, patches: Patches) -> None:
        for name in _MODULES:
            patches.when_imported(name, self._watch, must_exist=False)

    def _watch(self, patches: Patches, module: ModuleType) -> None:
        infer = vars(module).get("infer_auto_device_map")
        if infer is None:  # Before Transformers 5.
            return

        @functools.wraps(infer)
        def infer_and_check(*args: Any, **kwargs: Any) -> Any:
            given = inspect.signature(infer).bind(*args, **kwargs).arguments
            return self._check(infer(*args, **kwargs), given["model"], given.get("max_memory"))

        patches.set(module, "infer_auto_device_map", infer_and_check)

    def _check(self, places: dict[str, Any], model: Any, limits: dict[Any, Any] | None) -> Any:
        cards = [0] if limits is None else [each for each in limits if isinstance(each, int)]
        left_out = [name for name, place in places.items() if place in _OFF_THE_CARD]
        if not cards or not left_out:
            return places
        if self._may_offload:
            self.has_offloaded = True
            self._note(_NOTE)
            return places
        if self.overdrawn is None:
            self.overdrawn = {"line": simulator.call_site(), "bytes": _bytes_under(model, left_out)}
        used = {place for place in places.values() if place not in _OFF_THE_CARD}
        if len(used) <= 1:
            return {"": next(iter(used), cards[0])}
        return places | dict.fromkeys(left_out, max(used))

"""Sizes that depend on values, in the fake kernels of other libraries' operators.

Such a kernel asks `torch.library.get_ctx()` for a size, which torch refuses on meta tensors.
"""

from collections.abc import Callable
from typing import Any

from torch._library import fake_impl

from openreg._C import fit
from openreg._simulator.cuda_mode.patches import Patches


class _Context:
    def __init__(self, refuse: Callable[[], Any]) -> None:
        self._refuse = refuse

    def new_dynamic_size(self, *, min: int = 0, max: int | None = None) -> int:
        size = fit.choose_dynamic_size(max)
        if size is None:  # The program itself has called the operator on meta tensors.
            self._refuse()
        return size if size and size > min else min

    create_unbacked_symint = new_dynamic_size


def install(patches: Patches) -> None:
    set_getter = fake_impl.set_ctx_getter

    def set_getter_for_meta_too(getter: Callable[[], Any]) -> Any:
        is_for_meta = getter.__name__ == "error_on_ctx"
        return set_getter((lambda: _Context(getter)) if is_for_meta else getter)

    patches.set(fake_impl, "set_ctx_getter", set_getter_for_meta_too)

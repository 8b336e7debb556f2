"""Has `Module.to` move a sparse COO parameter in place.

Core cannot point such a tensor at data on this device, and makes a new parameter instead. An
optimizer would go on updating the old one, and a tied weight would come apart.
"""

import functools
from typing import Any

import torch

from openreg._patching import replace


def _keep_identity(old: torch.Tensor, new: torch.Tensor) -> None:
    """Gives `old` the data and the gradient of `new`, and keeps its own attributes."""
    attributes, kind = dict(vars(old)), type(old)
    torch.utils.swap_tensors(old, new)
    old.__class__ = kind
    vars(old).update(attributes)


def register() -> None:
    apply = torch.nn.Module._apply

    @functools.wraps(apply)
    def apply_in_place(module: Any, *args: Any, **kwargs: Any) -> Any:
        sparse = {k: p for k, p in module._parameters.items() if p is not None and p.is_sparse}
        result = apply(module, *args, **kwargs)
        for name, old in sparse.items():
            new = module._parameters[name]
            # Swapping is refused while a graph still holds the old one, whose gradient it needs.
            if new is not old and old._use_count() == 1 and not _replacing_is_wanted():
                _keep_identity(old, new)
                module._parameters[name] = old
        return result

    replace(torch.nn.Module, "_apply", apply_in_place)


def _replacing_is_wanted() -> bool:
    return torch.__future__.get_overwrite_module_params_on_conversion()

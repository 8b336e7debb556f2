"""Pickles weights that were never computed as their size alone. See Note [Weights on the host].

Libraries pickle into memory before they write, so holes in the file would not be enough. What is
saved this way loads only in a dry run, which is also all that ever sees it.
"""

import functools
import os
import pickle
import sys
import types
from typing import Any

import torch

from openreg._C import fit
from openreg._simulator.cuda_mode.patches import Patches


def restore_blank(empty: torch.Tensor, size: int, dtype: torch.dtype | None) -> Any:
    """`empty` was on the storage's device, and has gone where `map_location` says."""
    storage = torch.empty(size, dtype=torch.uint8, device=empty.device).untyped_storage()
    fit.make_blank(storage)
    if dtype is None:
        return storage
    return torch.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


def _untyped(storage: Any) -> Any:
    return getattr(storage, "_untyped_storage", storage)


def _reduce_blank(storage: Any) -> Any:
    dtype = storage.dtype if isinstance(storage, torch.TypedStorage) else None
    empty = torch.empty(0, device=_untyped(storage).device)
    return restore_blank, (empty, _untyped(storage).nbytes(), dtype)


class _Blank:
    """Stands for a storage, which `torch.save` would write out whatever its `__reduce__` says."""

    def __init__(self, storage: Any) -> None:
        self._storage = storage

    def __reduce__(self) -> Any:
        return _reduce_blank(self._storage)


def _rebuild_on_blank(storage: Any, dtype: torch.dtype, *layout: Any) -> Any:
    untyped = _untyped(storage)
    typed = torch.TypedStorage(wrap_storage=untyped, dtype=dtype, _internal=True)
    return torch._utils._rebuild_tensor_v2(typed, *layout)


def _with_blanks(pickle_module: Any) -> Any:
    class Pickler(pickle_module.Pickler):  # type: ignore[misc]
        @functools.cached_property
        def _blanks(self) -> dict[int, _Blank]:
            """One for each storage, so that tied weights stay tied."""
            return {}

        def reducer_override(self, value: Any) -> Any:
            is_plain = type(value) is torch.Tensor and value.layout == torch.strided
            if is_plain and not (value.is_nested or value.is_quantized or vars(value)):
                storage = value.untyped_storage()
                if fit.is_blank(storage):
                    blank = self._blanks.setdefault(storage._cdata, _Blank(storage))
                    layout = value.storage_offset(), tuple(value.shape), value.stride()
                    return _rebuild_on_blank, (blank, value.dtype, *layout, value.requires_grad, {})
            inherited = getattr(super(), "reducer_override", None)
            return inherited(value) if inherited else NotImplemented

    module = types.ModuleType(pickle_module.__name__)
    vars(module).update(vars(pickle_module), Pickler=Pickler)
    return module


def install(patches: Patches) -> None:
    save = torch.save

    @functools.wraps(save)
    def save_blanks(
        obj: Any, f: Any, pickle_module: Any = pickle, *args: Any, **kwargs: Any
    ) -> Any:
        if isinstance(f, str | os.PathLike):  # torch opens it in C++, unseen by the sandbox's hook.
            sys.audit("open", os.fspath(f), "w", os.O_WRONLY | os.O_TRUNC)
        return save(obj, f, _with_blanks(pickle_module), *args, **kwargs)

    def reduce_or_skip(reduce: Any) -> Any:
        return lambda self: _reduce_blank(self) if fit.is_blank(_untyped(self)) else reduce(self)

    for module in (torch, torch.serialization):
        patches.set(module, "save", save_blanks)
    for kind in (torch.UntypedStorage, torch.TypedStorage):
        patches.set(kind, "__reduce__", reduce_or_skip(kind.__reduce__))
    torch.serialization.add_safe_globals([restore_blank, _rebuild_on_blank])

"""Stops a dry run before it saves. Its weights are not real, and the files it would replace are.

A script may save what has nothing to do with the device, such as a dataset that it has prepared. So
a save goes ahead if it holds no device tensor, and none has been brought to the host yet.
"""

import builtins
import functools
import io
import os
import pathlib
import pickle
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import torch

from openreg._C import fit, sanitizer
from openreg._simulator.cuda_mode.patches import Patches

Stop = Callable[[str], NoReturn]

# These are judged by their arguments. Pickling a tensor also goes through the first two.
_SAVERS = {
    "torch": ["save"],
    "torch.serialization": ["save"],
    "numpy": ["save", "savez", "savez_compressed"],
    "safetensors.torch": ["save", "save_file", "save_model"],
    "safetensors": ["serialize_file"],
}
# These first write other files, or delete old ones, or hide their tensors.
_CHECKPOINTERS = {
    "accelerate.accelerator": ["Accelerator.save_model", "Accelerator.save_state"],
    "diffusers.models.modeling_utils": ["ModelMixin.save_pretrained"],
    "peft.peft_model": ["PeftModel.save_pretrained"],
    "torch.distributed.checkpoint": ["async_save", "save"],
    "torch.distributed.checkpoint.state_dict_saver": ["_save_state_dict", "async_save", "save"],
    "torch.export": ["save"],
    "torch.onnx": ["export"],
    "transformers.modeling_utils": ["PreTrainedModel.save_pretrained"],
    "transformers.trainer": ["Trainer._save_checkpoint", "Trainer.save_model"],
}
_CHECKPOINT_SUFFIXES = {".bin", ".ckpt", ".distcp", ".pt", ".pth", ".safetensors"}


class _DeviceFinder(pickle.Pickler):
    """Walks an object as saving it would."""

    found = False

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(
            value, torch.Tensor | torch.UntypedStorage | torch.TypedStorage | io.IOBase
        ):
            return None
        self.found |= getattr(value, "is_cuda", False)
        return 0


def _may_hold_weights(arguments: object) -> bool:
    if not fit.accounts(False):
        return False
    if fit.has_downloaded():
        return True
    with open(os.devnull, "wb") as nowhere:
        finder = _DeviceFinder(nowhere)
        try:
            finder.dump(arguments)
        except Exception:  # Whatever cannot be searched may hold anything.
            return True
    return finder.found


class _LateFile(io.RawIOBase):
    """Is created, or emptied, only at its first use. `torch.save` may be given an open file."""

    mode = "wb"

    def __init__(self, name: Any) -> None:
        self.name = name
        self._used = False

    @functools.cached_property
    def _file(self) -> io.FileIO:
        self._used = True
        return io.FileIO(self.name, "w")

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell() if self._used else 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence) if self._used or offset else 0

    def write(self, data: Any) -> int:
        return self._file.write(data)

    def truncate(self, size: int | None = None) -> int:
        return self._file.truncate(size)

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        try:
            if not self.closed:
                self._file.close()
        finally:
            super().close()


def _opening_late(real_open: Any) -> Any:
    @functools.wraps(real_open)
    def open_late(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        is_plain = isinstance(file, str | os.PathLike) and "opener" not in kwargs
        if is_plain and sorted(mode) == ["b", "w"] and fit.accounts(False):
            path = Path(file).absolute()
            if path.is_file() or (path.parent.is_dir() and not path.exists()):
                return io.BufferedWriter(_LateFile(str(path)))
        return real_open(file, mode, *args, **kwargs)

    return open_late


def _guard(
    stop: Stop, names: list[str], judges: bool, patches: Patches, module: ModuleType
) -> None:
    def guarded(name: str, save: Any) -> Any:
        @functools.wraps(save)
        def save_or_stop(*args: Any, **kwargs: Any) -> Any:
            given = [each for each in (*args, *kwargs.values()) if not hasattr(each, "write")]
            if _may_hold_weights(given) if judges else fit.accounts(False):
                stop(f"{fit.user_line()} would have saved, with {module.__name__}.{name}")
            return save(*args, **kwargs)

        return save_or_stop

    for name in names:
        *path, last = name.split(".")
        owner = getattr(module, path[0], None) if path else module
        if hasattr(owner, last):
            patches.set(owner, last, guarded(name, getattr(owner, last)))


def install(patches: Patches, stop: Stop) -> None:
    for table in (_SAVERS, _CHECKPOINTERS):
        for module, names in table.items():
            guard = functools.partial(_guard, stop, names, table is _SAVERS)
            patches.when_imported(module, guard, must_exist=False)
    open_late = _opening_late(open)
    patches.set(builtins, "open", open_late)
    patches.set(io, "open", open_late)

    def keep_checkpoints(event: str, arguments: tuple[Any, ...]) -> None:
        """Scripts make room for a checkpoint by deleting or renaming the last."""
        if event in ("os.remove", "os.rename") and not isinstance(arguments[0], int):
            path = Path(os.fsdecode(arguments[0]))
            exists = arguments[-1] not in (-1, None) or path.exists()  # Relative to a folder.
            if path.suffix in _CHECKPOINT_SUFFIXES and exists and fit.accounts(False):
                stop(f"{fit.user_line()} would have removed {path}")

    for library in (shutil, pathlib):  # The report names the line that called them.
        sanitizer.add_library(str(library.__file__).removesuffix("__init__.py"))
    sys.addaudithook(keep_checkpoints)

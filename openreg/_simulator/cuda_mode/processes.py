"""Child processes. One that is spawned inherits the mode, and one forked too late has no device."""

import os

import torch

from openreg import _C
from openreg._C import cuda_mode
from openreg._simulator.cuda_mode import CUDA_MODE_SETTING
from openreg._simulator.cuda_mode.patches import Patches

# Set once a process has entered the mode, so that its children know that they did not start it.
_STARTED = "_OPENREG_VISIBILITY"

_poisons_forks = False


def _after_fork() -> None:
    if _poisons_forks:
        cuda_mode.mark_forked()


os.register_at_fork(after_in_child=_after_fork)


def _poison_forks(poisons: bool) -> None:
    global _poisons_forks  # noqa: PLW0603
    _poisons_forks = poisons


def is_available() -> bool:
    if os.environ.get("PYTORCH_NVML_BASED_CUDA_CHECK") != "1":
        _poison_forks(True)
    return _C.is_available()


def install(patches: Patches) -> None:
    patches.set(torch.cuda, "is_available", is_available)
    patches.callback(_poison_forks, False)
    patches.set_variable(CUDA_MODE_SETTING, "1")
    patches.set_variable("_OPENREG_REQUIRED", "1")  # So that `import torch` loads openreg.
    # A GPU's owner empties the variable to hide the real device. A program that empties it later,
    # for itself or for a child, means to have none.
    if _STARTED not in os.environ:
        is_empty = os.environ.get("CUDA_VISIBLE_DEVICES") == ""
        patches.set_variable(_STARTED, "empty" if is_empty else "set")
    cuda_mode.ignore_empty_visibility(os.environ[_STARTED] == "empty")

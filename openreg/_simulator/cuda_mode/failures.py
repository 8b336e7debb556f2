"""The user's line in a device-side assert. See Note [Device-side asserts]."""

import sysconfig
import traceback

import torch

import openreg
from openreg._C import cuda_mode
from openreg._simulator.cuda_mode.patches import Patches

_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib")),
    *(f"{package.__path__[0]}/" for package in (torch, openreg)),
)


def _user_line() -> str:
    lines = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
    return next((f"{file}:{line}" for file, line in lines if not file.startswith(_LIBRARIES)), "")


def install(patches: Patches) -> None:
    cuda_mode.set_locator(_user_line)
    patches.callback(cuda_mode.set_locator, None)
    patches.callback(cuda_mode.revive)

"""Gets the device past the fixed lists in Hugging Face's Transformers.

Its releases differ in which of these they have, so a missing name is no error here.
"""

import functools
import os
from types import ModuleType
from typing import Any

from openreg._compat.imports import when_imported


def _use_no_hub_kernels(module: ModuleType) -> None:
    """`train()` and `eval()` look for prebuilt kernels, and raise for a device not on the list."""
    kernelize = getattr(module, "_kernels_kernelize", None)
    if kernelize is None:
        return

    def kernelize_elsewhere(model: Any, **options: Any) -> Any:
        return model if str(options.get("device")) == "openreg" else kernelize(model, **options)

    vars(module)["_kernels_kernelize"] = kernelize_elsewhere


def _let_trainer_follow_accelerate(module: ModuleType) -> None:
    """`Trainer` takes the CPU if it knows no device, though Accelerate under it has found this one.

    Setting `ACCELERATE_TORCH_DEVICE` for it would also override `use_cpu=True`.
    """
    setup = vars(module.TrainingArguments).get("_setup_devices")
    if not isinstance(setup, functools.cached_property):
        return
    choose = setup.func

    @functools.wraps(choose)
    def choose_as_accelerate_did(arguments: Any) -> Any:
        device = choose(arguments)
        found: Any = getattr(arguments.distributed_state, "device", device)
        is_settled = arguments.use_cpu or "ACCELERATE_TORCH_DEVICE" in os.environ
        return found if found.type == "openreg" and not is_settled else device

    vars(setup)["func"] = choose_as_accelerate_did


def register() -> None:
    when_imported("transformers.integrations.hub_kernels", _use_no_hub_kernels)
    when_imported("transformers.training_args", _let_trainer_follow_accelerate)

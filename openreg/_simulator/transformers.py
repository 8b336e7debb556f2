"""Gets the device past the fixed lists in Hugging Face's Transformers."""

import functools
import os
from typing import Any

from openreg._compat.patching import replace


def _use_no_hub_kernels(kernelize: Any) -> Any:
    """`train()` and `eval()` look for prebuilt kernels, and raise for a device not on the list."""

    def kernelize_elsewhere(model: Any, **options: Any) -> Any:
        return model if str(options.get("device")) == "openreg" else kernelize(model, **options)

    return kernelize_elsewhere


def _let_trainer_follow_accelerate(choose: Any) -> Any:
    """`Trainer` takes the CPU if it knows no device, though Accelerate under it has found this one.

    Setting `ACCELERATE_TORCH_DEVICE` for it would also override `use_cpu=True`.
    """

    @functools.wraps(choose)
    def choose_as_accelerate_did(arguments: Any) -> Any:
        device = choose(arguments)
        found: Any = getattr(arguments.distributed_state, "device", device)
        is_settled = arguments.use_cpu or "ACCELERATE_TORCH_DEVICE" in os.environ
        return found if found.type == "openreg" and not is_settled else device

    return choose_as_accelerate_did


def register() -> None:
    replace("transformers.integrations.hub_kernels:_kernels_kernelize", _use_no_hub_kernels)
    replace(
        "transformers.training_args:TrainingArguments._setup_devices.func",
        _let_trainer_follow_accelerate,
    )

"""Runs Triton kernels on the device. See Note [The machine].

Triton stays optional: nothing here but this file is loaded until a program imports it.
"""

import functools
import importlib
import sys
from typing import Any

from openreg._compat.patching import extend, is_set, replace


def _module(name: str) -> Any:
    return importlib.import_module(f"{__name__}.{name}")


def _stand_in_for_nvidia(backends: dict[str, Any]) -> None:
    """Kernels and libraries know few backends by name, and Triton allows one for each name."""
    if nvidia := backends.get("nvidia"):
        backends["nvidia"] = type(nvidia)(_module("compiler").Compiler, _module("driver").Driver)


def _counting_the_device(has_triton: Any) -> Any:
    """Dynamo passes `include_cpu` to ask whether users' kernels run, and not Inductor's own."""

    @functools.wraps(has_triton)
    def has_any_triton(**options: bool) -> bool:
        return bool(options.get("include_cpu") and "triton" in sys.modules) or has_triton(**options)

    vars(has_any_triton)["cache_clear"] = has_triton.cache_clear
    return has_any_triton


def _serve_the_devices_inductor() -> None:
    """For good, where CUDA mode does the same for as long as it lasts."""
    from openreg._simulator.cuda_mode.inductor import separate_caches
    from openreg._simulator.cuda_mode.patches import Patches

    patches = Patches()
    patches.when_imported("torch._inductor.codecache", separate_caches)
    _module("inductor_runtime").install(patches)


def register() -> None:
    if is_set("OPENREG_INDUCTOR=triton"):
        _serve_the_devices_inductor()
    extend("triton:backends.backends", _stand_in_for_nvidia)
    replace("triton:runtime.Autotuner._bench", lambda real: _module("autotune").untimed(real))
    replace(
        "triton:runtime.Autotuner.check_disk_cache", lambda real: _module("autotune").uncached(real)
    )
    replace("torch.utils._triton:has_triton", _counting_the_device)
    replace(
        "torch._inductor.ir:UserDefinedTritonKernel.codegen",
        lambda real: _module("inductor").launching_on_the_device(real),
    )

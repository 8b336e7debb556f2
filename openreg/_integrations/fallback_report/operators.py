"""How each operator runs on the device, read from the dispatcher."""

from typing import Literal, get_args

import torch

Kind = Literal["native", "composite", "fallback", "unsupported"]
KINDS: tuple[Kind, ...] = get_args(Kind)

# Prefixes of the dispatch keys. An operator is described by the first layout that can run it.
_LAYOUTS = ("", "Sparse", "SparseCsr", "Quantized", "NestedTensor")
_FALLBACK_SOURCE = "FallbackRegistration.cpp"


def classify_all() -> dict[str, Kind]:
    """Every operator that is registered now, in order of name."""
    return {name: classify(name) for name in sorted(torch._C._dispatch_get_all_op_names())}


def classify(name: str) -> Kind:
    kernels = _kernels(name)
    for layout in _LAYOUTS:
        if origin := kernels.get(f"{layout}PrivateUse1"):
            return "fallback" if _FALLBACK_SOURCE in origin else "native"
        if any(key.startswith("Composite") for key in kernels):
            return "composite"
        if f"{layout}CPU" in kernels:
            return "fallback"
    return "native" if "AutogradPrivateUse1" in kernels else "unsupported"


def _kernels(name: str) -> dict[str, str]:
    """Where the operator's kernel for each dispatch key was registered."""
    lines = (line.partition(": ") for line in torch._C._dispatch_dump(name).splitlines())
    return {key: origin for key, _, origin in lines}

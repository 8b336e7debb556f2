"""Has `FlopCounterMode` count the device's fused attention, as it counts CUDA's."""

from types import ModuleType

import torch

from openreg._compat.imports import when_imported


def _add_formulas(counter: ModuleType) -> None:
    for suffix in ("", "_backward"):
        ours = getattr(torch.ops.aten, f"_scaled_dot_product_fused_attention_overrideable{suffix}")
        flash = getattr(torch.ops.aten, f"_scaled_dot_product_flash_attention{suffix}")
        counter.flop_registry.setdefault(ours, counter.flop_registry[flash])


def register() -> None:
    when_imported("torch.utils.flop_counter", _add_formulas)

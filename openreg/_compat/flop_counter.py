"""Has `FlopCounterMode` count the device's fused attention, as it counts CUDA's."""

import torch

from openreg._compat.patching import extend


def _add_formulas(formulas: dict[object, object]) -> None:
    for suffix in ("", "_backward"):
        ours = getattr(torch.ops.aten, f"_scaled_dot_product_fused_attention_overrideable{suffix}")
        flash = getattr(torch.ops.aten, f"_scaled_dot_product_flash_attention{suffix}")
        formulas.setdefault(ours, formulas[flash])


def register() -> None:
    extend("torch.utils.flop_counter:flop_registry", _add_formulas)

"""LitGPT's LoRA and QLoRA recipes, with the peaks that Lightning AI measured on one A10G.

The figures are from `config_hub/finetune/README.md` of Lightning-AI/litgpt (Apache-2.0), and the
settings from the recipes beside it, at commit 00af8b0d. These are all of its LoRA and QLoRA rows
that have a figure, less those that repeat a model's shapes. They need the libraries of that time:

    pip install --no-deps --target old litgpt==0.4.13 lightning==2.4.0 bitsandbytes==0.42.0
    PYTHONPATH=old python -m benchmarks fit

The recipes cut their samples at 512 tokens. Here every batch is that long.
"""

import ctypes
import importlib
import importlib.metadata
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from benchmarks.published import announce, start_afresh
from openreg._simulator.cuda_mode.bitsandbytes import memory

TOKENS = 512


class Recipe(NamedTuple):
    model: str
    rank: int
    dropout: float
    adapts_all: bool  # Every linear layer, or only the queries and values.
    batch: int
    gigabytes: float


RECIPES = {
    "lora": [
        Recipe("falcon-7b", 32, 0.05, False, 1, 16.69),
        Recipe("Gemma-2b", 8, 0.1, True, 2, 12.62),
        Recipe("Gemma-2-2b", 8, 0.1, True, 2, 14.31),
        Recipe("Llama-2-7b-hf", 32, 0.05, False, 2, 19.77),
        Recipe("Llama-3-8B", 32, 0.05, False, 1, 19.73),
        Recipe("Llama-3.2-1B", 32, 0.05, False, 1, 4.49),
        Recipe("Llama-3.2-3B", 32, 0.05, False, 1, 9.67),
        Recipe("Mistral-7B-v0.1", 32, 0.05, False, 2, 20.66),
        Recipe("phi-2", 8, 0.05, True, 4, 13.98),
        Recipe("Phi-3-mini-4k-instruct", 8, 0.05, True, 4, 19.75),
        Recipe("stablelm-base-alpha-3b", 32, 0.05, False, 1, 8.58),
        Recipe("tiny-llama-1.1b", 32, 0.05, True, 8, 13.50),
    ],
    "qlora": [
        Recipe("falcon-7b", 32, 0.05, False, 1, 9.44),
        Recipe("Gemma-2b", 16, 0.1, True, 2, 11.58),
        Recipe("Gemma-7b", 16, 0.1, True, 1, 17.18),
        Recipe("Gemma-2-2b", 16, 0.1, True, 2, 13.52),
        Recipe("Gemma-2-9b", 16, 0.1, True, 1, 20.92),
        Recipe("Llama-2-7b-hf", 32, 0.05, False, 2, 13.68),
        Recipe("Llama-3-8B", 32, 0.05, False, 2, 17.41),
        Recipe("Llama-3.2-1B", 32, 0.05, False, 2, 5.53),
        Recipe("Llama-3.2-3B", 32, 0.05, False, 2, 10.30),
        Recipe("Mistral-7B-v0.1", 32, 0.05, False, 2, 14.29),
        Recipe("phi-2", 8, 0.05, True, 4, 14.27),
        Recipe("Phi-3-mini-4k-instruct", 8, 0.05, True, 4, 19.13),
        Recipe("stablelm-base-alpha-3b", 32, 0.05, False, 1, 5.24),
        Recipe("tiny-llama-1.1b", 32, 0.05, True, 8, 16.24),
    ],
}


class _SkippedKernels:
    """bitsandbytes' native library, which allocates nothing of torch's. A dry run skips kernels."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *arguments: None

    def cget_managed_ptr(self, size: ctypes.c_size_t) -> int:
        return memory.allocate_paged(size.value)


def _replace_module(name: str, **contents: object) -> None:
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(contents)


def _import_old_bitsandbytes() -> None:
    """It has no build for this CUDA, and its unused Triton layers need an old Triton."""
    if (release := importlib.metadata.version("bitsandbytes")) != "0.42.0":
        sys.exit(f"The figures were made with bitsandbytes 0.42.0, and this is {release}.")
    _replace_module("bitsandbytes.cextension", lib=_SkippedKernels(), COMPILED_WITH_CUDA=True)
    _replace_module("bitsandbytes.triton.triton_utils", is_triton_available=lambda: False)
    importlib.import_module("bitsandbytes")


def _build(recipe: Recipe, is_quantized: bool) -> tuple[Any, Any]:
    from lightning.fabric import Fabric, plugins

    lora = importlib.import_module("litgpt.lora")
    others = ("lora_key", "lora_projection", "lora_mlp", "lora_head")
    config = lora.Config.from_name(
        recipe.model,
        lora_r=recipe.rank,
        lora_dropout=recipe.dropout,
        lora_query=True,
        lora_value=True,
        **dict.fromkeys(others, recipe.adapts_all),
    )
    if is_quantized:
        fabric = Fabric(devices=1, plugins=plugins.BitsandbytesPrecision("nf4", torch.bfloat16))
    else:
        fabric = Fabric(devices=1, precision="bf16-true")
    with fabric.init_module():
        model = lora.GPT(config)
    lora.mark_only_lora_as_trainable(model)
    model = fabric.setup_module(model)
    model.max_seq_length = TOKENS
    return fabric, model


def train(recipe: Recipe, is_quantized: bool) -> None:
    utils = importlib.import_module("litgpt.utils")
    fabric, model = _build(recipe, is_quantized)
    kinds = importlib.import_module("bitsandbytes.optim") if is_quantized else torch.optim
    optimizer = getattr(kinds, "PagedAdamW" if is_quantized else "AdamW")(model.parameters())
    # The recipes add up the gradients of batches that have fewer than 6 or 8 samples.
    for batches in (1, 1 if recipe.batch == 8 else 2):
        for _ in range(batches):
            words = torch.randint(1000, (recipe.batch, TOKENS), device="cuda")
            logits = model(words, lm_head_chunk_size=128)
            logits[-1] = logits[-1][:, :-1]
            fabric.backward(utils.chunked_cross_entropy(logits, words[:, 1:]))
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    for kind in sys.argv[2:] or RECIPES:  # The first argument is the card.
        if kind == "qlora":
            _import_old_bitsandbytes()
        for each in RECIPES[kind]:
            start_afresh()
            train(each, is_quantized=kind == "qlora")
            announce(kind, each.model, each.gigabytes, torch.cuda.max_memory_allocated() / 1e9)

"""Training scripts that can follow each piece of advice: `advised.py SCRIPT [CHANGES...]`.

Each of CHANGES is a JSON object, such as `{"batch": 2}`, with names as in the report of `openreg
fit`. The script is trained once for each, and its peak is printed as a line of JSON.
"""

import dataclasses
import json
import sys
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import (
    apply_activation_checkpointing,
)
from torch.distributed.fsdp import fully_shard
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from benchmarks.published import start_afresh

CHUNK = 256


class LanguageModel(nn.Module):
    def __init__(self, config: Any, dtype: torch.dtype, tokens: int) -> None:
        super().__init__()
        self.net = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
        self.tokens = tokens
        self.is_chunked = False

    def inputs(self, batch: int) -> torch.Tensor:
        return torch.randint(1000, (batch, self.tokens), device="cuda")

    def forward(self, words: torch.Tensor) -> Any:
        if not self.is_chunked:
            return self.net(words, labels=words, use_cache=False).loss
        states = self.net.base_model(words, use_cache=False).last_hidden_state.flatten(0, 1)
        chunks = zip(states.split(CHUNK), words.roll(-1).flatten().split(CHUNK), strict=True)
        return sum(checkpoint(self._loss, *each, use_reentrant=False) for each in chunks)

    def _loss(self, states: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(self.net.lm_head(states).float(), targets)


class ImageModel(nn.Module):
    def __init__(self, net: nn.Module, *shape: int) -> None:
        super().__init__()
        self.net, self.shape = net, shape

    def inputs(self, batch: int) -> torch.Tensor:
        return torch.randn(batch, *self.shape, device="cuda")

    def forward(self, images: torch.Tensor) -> Any:
        return self.net(images).float().square().mean()


class Denoiser(ImageModel):
    def forward(self, images: torch.Tensor) -> Any:
        text = torch.randn(len(images), 77, 768, device="cuda")
        return F.mse_loss(self.net(images, 10, text).sample.float(), images)


def llama() -> nn.Module:
    config = transformers.LlamaConfig(
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_key_value_heads=8,
        vocab_size=128256,
    )
    return LanguageModel(config, torch.bfloat16, 1024)


def qwen_with_lora() -> nn.Module:
    import peft

    config = transformers.Qwen3Config(num_hidden_layers=12, intermediate_size=12288)
    model = LanguageModel(config, torch.bfloat16, 1024)
    peft.get_peft_model(model.net, peft.LoraConfig(r=64, target_modules="all-linear"))
    return model


def gpt2() -> nn.Module:
    config = transformers.GPT2Config(n_embd=1280, n_layer=18, n_head=20, tie_word_embeddings=False)
    return LanguageModel(config, torch.float32, 512)


def vit() -> nn.Module:
    import timm

    return ImageModel(timm.create_model("vit_large_patch16_224"), 3, 224, 224)


def unet() -> nn.Module:
    import diffusers

    net: Any = diffusers.UNet2DConditionModel(cross_attention_dim=768)
    return Denoiser(net, 4, 64, 64)


@dataclasses.dataclass
class Script:
    build: Callable[[], Any]
    batch: int
    blocks: tuple[str, ...]  # The classes of the layers to checkpoint and to shard.
    autocasts: bool = True
    accumulation: int = 1


SCRIPTS = {
    "llama": Script(llama, 4, ("LlamaDecoderLayer",), autocasts=False),
    "qwen_with_lora": Script(qwen_with_lora, 4, ("Qwen3DecoderLayer",), accumulation=2),
    "gpt2": Script(gpt2, 16, ("GPT2Block",)),
    "vit": Script(vit, 64, ("Block",), accumulation=2),
    "unet": Script(unet, 8, ("ResnetBlock2D", "BasicTransformerBlock")),
}


def train(script: Script, changes: dict[str, Any]) -> None:
    def is_block(module: nn.Module) -> bool:
        return type(module).__name__.removeprefix("FSDP") in script.blocks

    with torch.device("meta"):
        model = script.build()
    model.is_chunked = "chunked_loss" in changes
    if "sharding" in changes:
        torch.distributed.init_process_group("nccl", rank=0, world_size=changes["sharding"])
        for module in [*filter(is_block, model.modules()), model]:
            fully_shard(module)
    if "checkpointing" in changes:
        apply_activation_checkpointing(model, check_fn=is_block)
    model.to_empty(device="cuda")
    trained = [each for each in model.parameters() if each.requires_grad]
    optimizer: torch.optim.Optimizer
    if "8bit_optimizer" in changes:
        from bitsandbytes.optim.adamw import AdamW8bit

        optimizer = AdamW8bit(trained)
    else:
        optimizer = torch.optim.AdamW(trained)
    for _ in range(2):
        for _ in range(script.accumulation):
            with torch.autocast("cuda", torch.bfloat16, enabled=script.autocasts):
                loss = model(model.inputs(changes.get("batch", script.batch)))
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    if "sharding" in changes:
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    for text in sys.argv[2:] or ["{}"]:
        start_afresh()
        train(SCRIPTS[sys.argv[1]], json.loads(text))
        print(json.dumps({"peak_allocated": torch.cuda.max_memory_allocated()}))

"""Fine-tunes a language model from the Hub on random tokens. docs/fine-tuning.md makes it fit."""

import argparse
import os

import torch
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM

CHUNK = 256

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("--batch", type=int, default=8)
parser.add_argument("--tokens", type=int, default=2048)
parser.add_argument("--lora", type=int, metavar="RANK")
parser.add_argument("--checkpointing", action="store_true")
parser.add_argument("--chunked-loss", action="store_true")
parser.add_argument("--adam-8bit", action="store_true")
options = parser.parse_args()
is_sharded = "WORLD_SIZE" in os.environ

model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.bfloat16).train()
decoder, head = model.get_decoder(), model.get_output_embeddings()
if options.checkpointing:
    model.gradient_checkpointing_enable()
if options.lora:
    from peft import LoraConfig, inject_adapter_in_model

    inject_adapter_in_model(LoraConfig(r=options.lora, target_modules="all-linear"), model)


def sum_of_losses(states: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return F.cross_entropy(head(states).float(), targets, reduction="sum")


def chunked_loss(tokens: torch.Tensor, **unused: object) -> dict[str, torch.Tensor]:
    """Each chunk's logits are dropped at once, and computed again in the backward pass."""
    states = decoder(tokens, use_cache=False).last_hidden_state[:, :-1].flatten(0, 1)
    targets = tokens[:, 1:].flatten()
    chunks = zip(states.split(CHUNK), targets.split(CHUNK), strict=True)
    losses = [checkpoint(sum_of_losses, *chunk, use_reentrant=False) for chunk in chunks]
    return {"loss": torch.stack(losses).sum() / len(targets)}


if options.chunked_loss:
    model.forward = chunked_loss
if is_sharded:
    from torch.distributed.fsdp import fully_shard

    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group("nccl")
    for module in [*decoder.layers, model]:
        fully_shard(module)
else:
    model.cuda()

trained = [each for each in model.parameters() if each.requires_grad]
optimizer: torch.optim.Optimizer
if options.adam_8bit:
    from bitsandbytes.optim.adamw import AdamW8bit

    optimizer = AdamW8bit(trained, lr=1e-5)
else:
    optimizer = torch.optim.AdamW(trained, lr=1e-5, fused=True)

for step in range(2):
    tokens = torch.randint(model.config.vocab_size, (options.batch, options.tokens), device="cuda")
    loss = model(tokens, labels=tokens, use_cache=False)["loss"]
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: loss {loss.item():.2f}")

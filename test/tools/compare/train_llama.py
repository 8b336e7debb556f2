"""Two steps of training, on whichever accelerator torch has."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

device = torch.accelerator.current_accelerator()
torch.manual_seed(0)
config = LlamaConfig(
    vocab_size=50,
    hidden_size=32,
    intermediate_size=48,
    num_hidden_layers=1,
    num_attention_heads=4,
    num_key_value_heads=2,
)
model = LlamaForCausalLM(config).to(device).train()
optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
for _ in range(2):
    tokens = torch.randint(50, (4, 16)).to(device)
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()

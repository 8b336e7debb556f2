"""Two training steps of Llama 2 7B, built from its configuration, so nothing is downloaded.

Ask whether it fits on a GPU with `openreg fit --gpu h100 examples/train_llama.py`.
"""

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(LlamaConfig(), dtype=torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters())

for step in range(2):
    tokens = torch.randint(32000, (1, 512), device="cuda")
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: loss {loss.item():.2f}")

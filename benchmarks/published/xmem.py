"""Training runs from Stone-ResearchLife/xMem, plot/data/001-Anova/CNN/001, on an RTX 3060.

Each figure is NVML's peak in MiB over three steps on images of 86 by 86. Ours is reserved memory.
"""

import torch
from torchvision import models

from benchmarks.published import MIB, announce, start_afresh

# The model, the optimizer and the size of a batch.
FIGURES = {
    ("convnext_base", "Adam", 300): 10034,
    ("convnext_base", "RMSprop", 200): 6760,
    ("convnext_tiny", "Adagrad", 500): 7614,
    ("convnext_tiny", "AdamW", 200): 3308,
    ("convnext_tiny", "SGD", 700): 10520,
    ("mnasnet1_0", "Adam", 700): 5680,
    ("mnasnet1_0", "AdamW", 200): 2142,
    ("mnasnet1_0", "RMSprop", 400): 3524,
    ("mnasnet1_0", "SGD", 500): 4066,
    ("convnext_base", "SGD", 400): 11634,  # It ran out, and this is its last reading.
}


def _peak(name: str, optimizer_name: str, batch: int) -> float:
    with torch.device("cuda"):
        model = models.get_model(name, num_classes=10 if name.startswith("mnas") else 1000)
    torch.cuda.empty_cache()
    optimizer = getattr(torch.optim, optimizer_name)(model.parameters(), lr=1e-3)
    for _ in range(3):
        optimizer.zero_grad()
        images = torch.empty(batch, 3, 86, 86, device="cuda")
        logits = model(images)
        loss = torch.nn.functional.cross_entropy(logits, images.new_zeros(batch, dtype=torch.long))
        torch.autograd.backward(loss)
        optimizer.step()
    return torch.cuda.max_memory_reserved() / MIB


if __name__ == "__main__":
    for (name, optimizer_name, batch), published in FIGURES.items():
        start_afresh()
        announce(name, f"{optimizer_name}, {batch}", published, _peak(name, optimizer_name, batch))

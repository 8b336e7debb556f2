"""The first GPT of Sebastian Raschka's rasbt/LLMs-from-scratch, ch05/10_llm-training-speed.

It reserved 26.2617 GiB on an A100. Every layer is spelled out in float32, and the order and the
lifetimes of its tensors matter, since they decide the gaps in the cache.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.published import MIB, announce

WORDS, TOKENS, WIDTH, HEADS, BATCH, DROPOUT = 50257, 1024, 768, 12, 8, 0.1


class Norm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(WIDTH)), nn.Parameter(torch.zeros(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        variance, mean = x.var(-1, correction=0, keepdim=True), x.mean(-1, keepdim=True)
        return self.weight * ((x - mean) / (variance + 1e-5).sqrt()) + self.bias


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.ModuleList(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(3))
        self.project = nn.Linear(WIDTH, WIDTH)
        self.future = nn.Buffer(torch.ones(TOKENS, TOKENS).triu(1))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.norms = nn.ModuleList([Norm(), Norm()])

    def attend(self, x: Tensor) -> Tensor:
        q, k, v = (each(x).unflatten(-1, (HEADS, -1)).transpose(1, 2) for each in self.qkv)
        scores = (q @ k.mT).masked_fill_(self.future.bool(), -math.inf)
        weights = functional.dropout((scores / math.sqrt(q.size(-1))).softmax(-1), DROPOUT)
        result: Tensor = self.project((weights @ v).transpose(1, 2).flatten(2))
        return result

    def mlp(self, x: Tensor) -> Tensor:
        x = self.up(x)
        x = 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh())
        result: Tensor = self.down(x)
        return result

    def forward(self, x: Tensor) -> Tensor:
        for norm, branch in zip(self.norms, (self.attend, self.mlp), strict=True):
            x = functional.dropout(branch(norm(x)), DROPOUT) + x
        return x


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(TOKENS, WIDTH)
        self.layers = nn.Sequential(*(Layer() for _ in range(12)))
        self.norm, self.head = Norm(), nn.Linear(WIDTH, WORDS, bias=False)

    def forward(self) -> Tensor:
        inputs, labels = (torch.zeros(BATCH, TOKENS, dtype=torch.long).cuda() for _ in range(2))
        words, places = self.words(inputs), self.places(torch.arange(TOKENS, device="cuda"))
        logits = self.head(self.norm(self.layers(functional.dropout(words + places, DROPOUT))))
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


if __name__ == "__main__":
    with torch.device("meta"):
        model = Gpt()
    model.to_empty(device="cuda")
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(4):
        optimizer.zero_grad()
        loss = model()
        loss.backward()
        optimizer.step()
    announce("gpt", BATCH, 26.2617 * 1024, torch.cuda.memory_reserved() / MIB)

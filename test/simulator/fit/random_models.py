"""Trains seeded random models, and prints the allocator's statistics after each."""

import gc
import random
import sys

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


class Attention(nn.Module):
    def __init__(self, width, dropout, causal):
        super().__init__()
        self.qkv, self.dropout, self.causal = nn.Linear(width, 3 * width), dropout, causal

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        out = F.scaled_dot_product_attention(q, k, v, None, self.dropout, self.causal)
        return x + out.transpose(1, 2).flatten(2)


class Image(nn.Sequential):
    def forward(self, x):
        return super().forward(x.mT.unflatten(-1, (8, -1))).flatten(2).mT


class Recomputed(nn.Sequential):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=False)


class Recurrent(nn.Sequential):
    def forward(self, x):
        return self[0](x)[0]


def random_layer(rng, width):
    makers = [
        lambda: nn.Linear(width, width, bias=rng.random() < 0.5),
        lambda: rng.choice([nn.ReLU, nn.GELU, nn.SiLU, nn.Tanh, nn.Hardswish])(),  # noqa: PLW0108
        lambda: rng.choice([nn.LayerNorm, nn.RMSNorm])(width),
        lambda: rng.choice([nn.Softmax, nn.LogSoftmax])(rng.choice([1, 2])),
        lambda: nn.Dropout(0.2),
        lambda: Attention(width, rng.choice([0, 0.1]), rng.random() < 0.5),
        lambda: Image(nn.Conv2d(width, width, 3, padding=1, groups=rng.choice([1, 4, width]))),
        lambda: Image(rng.choice([nn.BatchNorm2d(width), nn.GroupNorm(4, width)])),
        lambda: Image(rng.choice([nn.MaxPool2d, nn.AvgPool2d])(2), nn.Upsample(scale_factor=2)),
        lambda: Recurrent(rng.choice([nn.LSTM, nn.GRU])(width, width, batch_first=True)),
        lambda: Recomputed(nn.Linear(width, width), nn.GELU()),
    ]
    return rng.choice(makers)()


def train(rng):
    width, batch, length = rng.choice([32, 64, 160]), rng.choice([1, 8, 24]), rng.choice([16, 64])
    layers = [random_layer(rng, width) for _ in range(rng.randint(2, 5))]
    model = nn.Sequential(nn.Embedding(900, width), *layers, nn.Linear(width, 900)).cuda()
    optimizer, options = rng.choice(
        [
            (torch.optim.SGD, {"momentum": 0.9}),
            (torch.optim.AdamW, {}),
            (torch.optim.AdamW, {"fused": True}),
            (torch.optim.RMSprop, {"foreach": False}),
        ]
    )
    optimizer, is_mixed = optimizer(model.parameters(), **options), rng.random() < 0.5
    for _ in range(2):
        words = torch.randint(900, (batch, length)).cuda()
        with torch.autocast("cuda", torch.bfloat16, enabled=is_mixed):
            loss = F.cross_entropy(model(words).flatten(0, 1), words.flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()


for seed in range(int(sys.argv[1])):
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    train(random.Random(seed))
    print("seed", seed, torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved())

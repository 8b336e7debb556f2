"""The programs that are timed. Each takes a device and returns one step to repeat."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Step = Callable[[], object]
LARGE = 16 * 2**20


def small_add(device: str) -> Step:
    a, b = torch.randn(2, 4).to(device)
    return lambda: a + b


def small_sine(device: str) -> Step:
    x = torch.randn(4).to(device)
    return x.sin


def elementwise_chain(device: str) -> Step:
    x = torch.randn(LARGE).to(device)
    return lambda: (x * 2 + 1).relu().sqrt().sin()


def large_abs(device: str) -> Step:
    x, out = torch.randn(LARGE).to(device), torch.zeros(LARGE).to(device)
    return lambda: torch.abs(x, out=out)


def training(
    model: nn.Module, inputs: Tensor, classes: int, device: str, precision: str = "float32"
) -> Step:
    """`precision` is a dtype's name, or "autocast" for float32 weights and bfloat16 products."""
    is_mixed = precision == "autocast"
    dtype = torch.float32 if is_mixed else getattr(torch, precision)
    model.to(device, dtype)
    labels = torch.randint(classes, inputs.shape[:1]).to(device)
    inputs = inputs.to(device, dtype)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=is_mixed):
            loss = functional.cross_entropy(model(inputs), labels)
        torch.autograd.backward(loss)
        optimizer.step()

    return step


def mlp(device: str) -> Step:
    model = nn.Sequential(
        nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)
    )
    return training(model, torch.randn(256, 784), 10, device)


def cnn(device: str, precision: str = "float32") -> Step:
    blocks = (
        nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2))
        for a, b in [(3, 32), (32, 64), (64, 128)]
    )
    model = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(128 * 4 * 4, 10))
    return training(model, torch.randn(64, 3, 32, 32), 10, device, precision)


def transformer(device: str, precision: str = "float32", compiled: bool = False) -> Step:
    layers = (nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True) for _ in range(4))
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * 256, 10))
    trained: Any = torch.compile(model, fullgraph=True) if compiled else model
    return training(trained, torch.randn(8, 128, 256), 10, device, precision)


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        query, key, value = (
            part.view(1, 1, self.heads, -1).transpose(1, 2)
            for part in self.qkv(self.norm(x)).chunk(3, dim=-1)
        )
        attended = functional.scaled_dot_product_attention(
            query, torch.cat([keys, key], dim=2), torch.cat([values, value], dim=2)
        )
        x = x + self.project(attended.transpose(1, 2).reshape(x.shape))
        result: Tensor = x + self.mlp(x)
        return result


def decoder(device: str) -> Callable[[], Tensor]:
    """One greedy token from a 4-layer, 256-wide transformer with 64 tokens in its cache."""
    embedding, head = nn.Embedding(1000, 256).to(device), nn.Linear(256, 1000).to(device)
    layers = [DecoderLayer(256, 4).to(device) for _ in range(4)]
    caches = [tuple(torch.randn(2, 1, 4, 64, 64).to(device)) for _ in layers]
    token = torch.zeros(1, 1, dtype=torch.long).to(device)

    @torch.no_grad()
    def step() -> Tensor:
        x = embedding(token)
        for layer, cache in zip(layers, caches, strict=True):
            x = layer(x, *cache)
        logits: Tensor = head(x)
        return logits.argmax()

    return step


def decode(device: str) -> Step:
    step = decoder(device)
    return lambda: step().item()


class LlamaLayer(nn.Module):
    """With the sizes of SmolLM2-135M, and 128 tokens in its cache."""

    WIDTH, HEAD, HEADS, SHARED_HEADS = 576, 64, 9, 3

    def __init__(self) -> None:
        super().__init__()
        shared = self.SHARED_HEADS * self.HEAD
        self.norms = nn.ModuleList(nn.RMSNorm(self.WIDTH) for _ in range(2))
        self.query, self.key, self.value, self.project, self.gate, self.up = (
            nn.Linear(self.WIDTH, outputs, bias=False)
            for outputs in (self.WIDTH, shared, shared, self.WIDTH, 1536, 1536)
        )
        self.down = nn.Linear(1536, self.WIDTH, bias=False)
        self.cache = nn.Buffer(torch.randn(2, 1, self.SHARED_HEADS, 128, self.HEAD))
        self.angles = nn.Buffer(torch.randn(2, self.HEAD))

    def rotated(self, x: Tensor) -> Tensor:
        first, second = x.chunk(2, dim=-1)
        return x * self.angles[0] + torch.cat([-second, first], dim=-1) * self.angles[1]

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norms[0](x)
        query, key, value = (
            layer(normed).view(1, 1, -1, self.HEAD).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        keys = torch.cat([self.cache[0], self.rotated(key)], dim=2)
        attended = functional.scaled_dot_product_attention(
            self.rotated(query), keys, torch.cat([self.cache[1], value], dim=2), enable_gqa=True
        )
        x = x + self.project(attended.transpose(1, 2).reshape(x.shape))
        normed = self.norms[1](x)
        result: Tensor = x + self.down(functional.silu(self.gate(normed)) * self.up(normed))
        return result


def llama_decode(device: str, precision: str = "float32") -> Step:
    """One greedy token from a model of 135M parameters."""
    embedding = nn.Embedding(49152, LlamaLayer.WIDTH)
    layers = (LlamaLayer() for _ in range(30))
    model = nn.Sequential(embedding, *layers, nn.RMSNorm(LlamaLayer.WIDTH))
    model.to(device, getattr(torch, precision))
    token = torch.zeros(1, 1, dtype=torch.long).to(device)

    @torch.no_grad()
    def step() -> object:
        return functional.linear(model(token), embedding.weight).argmax().item()

    return step


@dataclass(frozen=True)
class Workload:
    name: str
    build: Callable[[str], Step]
    target: float  # The highest acceptable ratio, under the default fallback.


WORKLOADS = [
    Workload("add of 4 elements", small_add, 1.1),
    Workload("sine of 4 elements, which falls back", small_sine, 2.2),
    Workload("elementwise chain, 16M floats", elementwise_chain, 1.0),
    Workload("abs into a 16M output", large_abs, 1.1),
    Workload("MLP training step", mlp, 1.1),
    Workload("CNN training step", cnn, 1.1),
    Workload("transformer training step", transformer, 1.1),
    Workload("one-token decode", decode, 1.0),
]

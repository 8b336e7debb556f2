"""The plain PyTorch rows of Liger-Kernel's benchmark/data/all_benchmark_data.csv (LinkedIn, BSD-2).

Each figure is `max_memory_allocated()` in MiB over one iteration, after earlier ones whose
gradients were kept. The argument names the card whose rows to run.
"""

import functools
import sys
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.published import MIB, announce, start_afresh
from benchmarks.workloads import Step

backward = functools.partial(torch.autograd.backward, retain_graph=True)


def leaf(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def cross_entropy(classes: int) -> Step:
    x, labels = leaf(16384, classes), torch.randint(classes, (16384,))
    return lambda: backward(functional.cross_entropy(x, labels), retain_graph=False)


def linear_cross_entropy(tokens: int) -> Step:
    heads = [nn.Linear(4096, 128256, bias=False, dtype=torch.bfloat16) for _ in range(2)]
    x, labels = leaf(tokens, 4096, dtype=torch.bfloat16), torch.randint(128256, (tokens,))
    return lambda: backward(functional.cross_entropy(heads[0](x), labels), retain_graph=False)


def _normalize(layers: list[nn.Module], x: Tensor) -> Step:
    """The benchmark builds its own layer beside torch's, and leaves one unused."""
    gradient = torch.randn_like(x)
    return lambda: backward(layers[0](x), gradient)


def layer_norm(width: int) -> Step:
    return _normalize([nn.LayerNorm(width) for _ in range(2)], leaf(4096, width))


def group_norm(channels: int) -> Step:
    layers: list[nn.Module] = [nn.GroupNorm(channels // 4, channels) for _ in range(2)]
    return _normalize(layers, leaf(128, channels, 512))


def _scale_by_rms(wide: Tensor) -> Tensor:
    return wide * (wide.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()


def rms_norm(width: int) -> Step:
    weights, x = [leaf(width) for _ in range(2)], leaf(2048, width, dtype=torch.bfloat16)
    gradient = torch.randn_like(x)
    return lambda: backward(weights[0] * _scale_by_rms(x.float()).to(x.dtype), gradient)


def add_rms_norm(width: int) -> Step:
    weights, x, residual = [leaf(width) for _ in range(4)], leaf(2048, width), leaf(2048, width)
    gradients = [torch.randn_like(x) for _ in range(2)]

    def step() -> None:
        total = x + residual
        backward([weights[0] * _scale_by_rms(total), total], gradients, retain_graph=False)

    return step


def _gated_mlp(
    activation: Callable[[Tensor], Tensor], batch: int, tokens: int
) -> Callable[[], Tensor]:
    x = leaf(batch, tokens, 4096, dtype=torch.bfloat16)
    gate, up, down = (
        nn.Linear(*shape, bias=False, dtype=torch.bfloat16)
        for shape in [(4096, 11008), (4096, 11008), (11008, 4096)]
    )
    return lambda: down(activation(gate(x)) * up(x))


def _with_random_gradient(forward: Callable[[], Tensor]) -> Step:
    return lambda: backward(y := forward(), torch.randn_like(y))


def swiglu(tokens: int) -> Step:
    return _with_random_gradient(_gated_mlp(functional.silu, 4, tokens))


def geglu(tokens: int) -> Step:
    return _with_random_gradient(_gated_mlp(nn.GELU("tanh"), 8, tokens))


def geglu_forward(tokens: int) -> Step:
    backward(leaf(2, 2) @ leaf(2, 2), torch.ones(2, 2))  # Earlier rows left backward's workspace.
    return _gated_mlp(nn.GELU("tanh"), 8, tokens)


def split_swiglu(width: int) -> Step:
    x = leaf(2048, 4, 2 * width, dtype=torch.bfloat16)

    def step() -> None:
        x.grad = None
        gate, up = x.chunk(2, -1)
        y = functional.silu(gate) * up
        backward(y.sum(), retain_graph=False)

    return step


def kl_divergence(classes: int) -> Step:
    x, target = leaf(16384, classes).log_softmax(-1), torch.randn(16384, classes).softmax(-1)
    return lambda: backward(functional.kl_div(x, target, reduction="batchmean"))


def total_variation(classes: int) -> Step:
    x, target = leaf(16384, classes).softmax(-1), torch.randn(16384, classes).softmax(-1)
    return lambda: backward(((x - target).abs() / 2).sum() / len(x))


def jensen_shannon(tokens: int) -> Step:
    both = leaf(tokens, 128256).log_softmax(-1), torch.randn(tokens, 128256).log_softmax(-1)

    def forward() -> Tensor:
        mixture = both[0].exp().lerp(both[1].exp(), 0.5)
        first, second = (
            functional.kl_div(mixture.log(), each, reduction="none", log_target=True).sum(-1) / 2
            for each in reversed(both)
        )
        return ((first + second) / tokens).sum()

    return _with_random_gradient(forward)


def sparsemax(classes: int) -> Step:
    x, gradient = leaf(2048, classes), torch.randn(2048, classes)

    def forward() -> Tensor:
        ranked = x.sort(descending=True).values
        sums = ranked.cumsum(-1)
        bounds = 1 + torch.arange(1.0, classes + 1) * ranked
        kept = bounds > sums
        count = kept.sum(-1, keepdim=True).clamp(min=1)
        return (x - ((ranked * kept).sum(-1, keepdim=True) - 1) / count).clamp(min=0)

    return lambda: backward(forward(), gradient)


# For each card and program: the first size, which doubles from one figure to the next.
FIGURES: dict[str, dict[Callable[[int], Step], tuple[int, list[float]]]] = {
    "a100": {
        cross_entropy: (4096, [1280.126, 2560.126, 5120.126, 10240.126, 20480.125, 40960.125]),
        linear_cross_entropy: (4096, [6092.282, 9162.313, 15302.376, 27582.5]),
        layer_norm: (1024, [80.0625, 160.094, 320.156, 640.281, 1280.531]),
        rms_norm: (1024, [80.02, 160.031, 320.055, 640.102, 1280.195, 2560.383]),
        swiglu: (1024, [1294.25, 1992.25, 3452.25, 6372.25]),
        geglu: (1024, [1992.25, 3452.25, 6372.25, 12212.25]),
        geglu_forward: (1024, [1090.25, 1906.25, 3538.25, 6802.25]),
    },
    "h100": {
        layer_norm: (1024, [80.0625, 160.094, 320.156, 640.281, 1280.531]),
        add_rms_norm: (1024, [104.032, 208.055, 416.102, 832.196, 1664.313, 3328.625]),
        split_swiglu: (1024, [112.001, 224.001, 448.001, 896.001, 1792.001, 3584.001]),
        kl_divergence: (4096, [1792, 3584, 7168, 14336, 28672, 57344]),
        total_variation: (4096, [2048.001, 4096.001, 8192.001, 16384, 32768, 65536]),
    },
    "b200": {
        group_norm: (32, [40.066, 80.129, 160.254, 320.508, 641.016, 1282.031, 2564.063]),
        jensen_shannon: (1024, [6526.001, 13026.001, 26052, 52104]),
    },
    "rtx3090": {sparsemax: (1024, [82.035, 164.039, 328.047, 704, 1408, 2816])},
}


def _peak(step: Step) -> float:
    step()
    torch.cuda.reset_peak_memory_stats()
    step()
    return torch.cuda.max_memory_allocated() / MIB


if __name__ == "__main__":
    torch.set_default_device("cuda")
    for build, (first, figures) in FIGURES[sys.argv[1]].items():
        for doublings, published in enumerate(figures):
            start_afresh()
            size = first << doublings
            announce(build.__name__, size, published, _peak(build(size)))

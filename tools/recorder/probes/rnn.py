"""The rules that cuDNN adds to recurrent layers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import nn

from ..outcome import attempt_with_warnings
from . import Probe
from .common import ones, setting


def _double_backward(layer: nn.RNNBase) -> Any:
    x = ones(3, 2, 4, grad=True)
    (gradient,) = torch.autograd.grad(layer(x)[0].sum(), x, create_graph=True)
    return torch.autograd.grad(gradient.sum(), x)


def _scattered_weights(layer: nn.RNNBase) -> Any:
    for weight in layer.parameters():
        weight.data = weight.data.clone()
    return attempt_with_warnings(lambda: layer(ones(3, 2, 4))[0])


def _packed(layer: nn.RNNBase, device: str) -> Any:
    lengths = torch.tensor([3, 2], device=device)
    return layer(nn.utils.rnn.pack_padded_sequence(ones(3, 2, 4), lengths))[0].data


PROGRAMS: dict[str, Callable[[nn.RNNBase], Any]] = {
    "forward": lambda layer: layer(ones(3, 2, 4)),
    "backward": lambda layer: layer(ones(3, 2, 4))[0].sum().backward(),
    "backward in eval mode": lambda layer: layer.eval()(ones(3, 2, 4))[0].sum().backward(),
    "double backward": _double_backward,
    "weight storages": lambda layer: len(
        {weight.untyped_storage().data_ptr() for weight in layer.parameters()}
    ),
    "scattered weights": _scattered_weights,
    "a CPU input": lambda layer: layer(torch.ones(3, 2, 4)),
    "autocast": lambda layer: torch.autocast("cuda")(layer)(ones(3, 2, 4))[0],
    "bfloat16": lambda layer: layer.bfloat16()(ones(3, 2, 4).bfloat16())[0],
    "packed": partial(_packed, device="cpu"),
    "packed with device lengths": partial(_packed, device="cuda"),
}


def _run(layer: Callable[..., nn.RNNBase], program: Callable[..., Any], cudnn: bool) -> Any:
    with setting(torch.backends.cudnn, "enabled", cudnn):
        return program(layer(4, 8).cuda())


def probes() -> Iterator[Probe]:
    for layer in (nn.RNN, nn.GRU, nn.LSTM):
        for name, program in PROGRAMS.items():
            for cudnn in (True, False):
                title = f"{layer.__name__} {name}, cuDNN {'on' if cudnn else 'off'}"
                yield Probe(title, partial(_run, layer, program, cudnn))

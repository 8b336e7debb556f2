"""Errors that the host finds: their types, and how their texts start."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F

from . import Probe
from .common import Programs, index, ones


def _quantized_linear() -> object:
    return torch.ao.nn.quantized.dynamic.Linear(4, 4)(ones(2, 4))


PROGRAMS: Programs = {
    "add a CPU tensor": lambda: ones(2) + torch.ones(2),
    "add a CPU scalar tensor": lambda: ones(2) + torch.tensor(1.0),
    "add into a CPU scalar tensor": lambda: torch.tensor(1.0).add_(ones()),
    "add with out on the CPU": lambda: torch.add(ones(2), 1, out=torch.ones(2)),
    "add other shapes": lambda: ones(2) + ones(3),
    "add into overlapping memory": lambda: ones(1).expand(3).add_(1),
    "cat with a CPU tensor": lambda: torch.cat([ones(2), torch.ones(2)]),
    "mm with a CPU tensor": lambda: ones(2, 2) @ torch.ones(2, 2),
    "mm of other shapes": lambda: ones(2, 3) @ ones(2, 3),
    "mm of other dtypes": lambda: ones(2, 2) @ ones(2, 2).half(),
    "linear of other dtypes": lambda: F.linear(ones(2, 2).half(), ones(2, 2), ones(2)),
    "conv2d with CPU weights": lambda: F.conv2d(ones(1, 1, 4, 4), torch.ones(1, 1, 3, 3)),
    "conv2d with a CPU input": lambda: F.conv2d(torch.ones(1, 1, 4, 4), ones(1, 1, 3, 3)),
    "conv2d of other dtypes": lambda: F.conv2d(ones(1, 1, 4, 4).half(), ones(1, 1, 3, 3)),
    "layer_norm of other dtypes": lambda: F.layer_norm(ones(2, 4).half(), [4], ones(4)),
    "embedding with CPU indices": lambda: F.embedding(torch.tensor([0]), ones(2, 2)),
    "embedding with float indices": lambda: F.embedding(ones(1), ones(2, 2)),
    "index with CPU indices": lambda: ones(3)[torch.tensor([0])],
    "index a CPU tensor": lambda: torch.ones(3)[index(0)],
    "index with a large integer": lambda: ones(3)[5],
    "cross_entropy with int32 labels": lambda: F.cross_entropy(ones(1, 3), index(0).int()),
    "cross_entropy of other shapes": lambda: F.cross_entropy(ones(2, 3), index(0)),
    "binary_cross_entropy under autocast": lambda: torch.autocast("cuda")(F.binary_cross_entropy)(
        ones(2), ones(2)
    ),
    "integer division by zero": lambda: index(1) // index(0),
    "bincount of a negative": lambda: torch.bincount(index(-1)),
    "cholesky of a singular matrix": lambda: torch.linalg.cholesky(ones(2, 2)),
    "inverse of a singular matrix": lambda: torch.linalg.inv(ones(2, 2)),
    "lstsq with the CPU's driver": lambda: torch.linalg.lstsq(
        ones(2, 2), ones(2, 1), driver="gelsd"
    ),
    "half fftn of 16": lambda: torch.fft.fftn(ones(16, 16).half()),
    "half fftn of 24": lambda: torch.fft.fftn(ones(24, 24).half()),
    "dynamically quantized Linear": _quantized_linear,
    "to_mkldnn": lambda: ones(2).to_mkldnn(),
    "numpy": lambda: ones(2).numpy(),
    "pin_memory": lambda: ones(2).pin_memory(),
    "set_ to a CPU storage": lambda: ones(2).set_(torch.ones(2).untyped_storage()),
    "a CPU gradient": lambda: ones(2, grad=True).backward(torch.ones(2)),
    "a CPU generator": lambda: torch.rand(2, device="cuda", generator=torch.Generator()),
    "a CUDA generator on the CPU": lambda: torch.rand(2, generator=torch.Generator("cuda")),
    "a short generator state": lambda: torch.cuda.set_rng_state(torch.zeros(3, dtype=torch.uint8)),
    "an offset of 3": lambda: torch.Generator("cuda").set_offset(3),
    "out of memory": lambda: torch.empty(2**42, dtype=torch.uint8, device="cuda"),
    "a memory fraction of 2": lambda: torch.cuda.set_per_process_memory_fraction(2.0),
    "properties of device 99": lambda: torch.cuda.get_device_properties(99),
    "a stream on the CPU": lambda: torch.cuda.current_stream("cpu"),
    "time between untimed events": lambda: torch.cuda.Event().elapsed_time(torch.cuda.Event()),
    "time between unrecorded events": lambda: torch.cuda.Event(True).elapsed_time(
        torch.cuda.Event(True)
    ),
    "a tensor on device 99": lambda: torch.ones(1, device="cuda:99"),
    "set_device to 99": lambda: torch.cuda.set_device(99),
}


def probes() -> Iterator[Probe]:
    return (Probe(name, program) for name, program in PROGRAMS.items())

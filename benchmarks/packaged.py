"""Models that AOTInductor packaged for the device, against the same packaged for the CPU."""

import functools
import importlib
import tempfile
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch._inductor import aoti_compile_and_package, aoti_load_package

from benchmarks.speed import compare
from benchmarks.table import header, row
from benchmarks.workloads import Step, Workload

Model = Callable[[], tuple[nn.Module, Tensor]]


def resnet() -> tuple[nn.Module, Tensor]:
    return importlib.import_module("torchvision.models").resnet18(), torch.randn(4, 3, 224, 224)


def transformer() -> tuple[nn.Module, Tensor]:
    layers = (nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True) for _ in range(4))
    return nn.Sequential(*layers), torch.randn(8, 128, 256)


@torch.no_grad()
def _packaged(make: Model, device: str) -> Step:
    model, x = make()
    expected = model.eval()(x)
    x = x.to(device)
    with tempfile.TemporaryDirectory() as folder:
        program = torch.export.export(model.to(device), (x,))
        loaded = aoti_load_package(
            aoti_compile_and_package(program, package_path=f"{folder}/m.pt2")
        )
    torch.testing.assert_close(loaded(x).cpu(), expected, rtol=1e-4, atol=1e-4)
    return lambda: loaded(x)


def report(budget: float) -> None:
    header(
        "Packaged, device time over CPU time", "CPU", "Target", f"{torch.get_num_threads()} threads"
    )
    for make in (resnet, transformer):
        workload = Workload(make.__name__, functools.partial(_packaged, make), 1.15)
        cpu, ratio = compare(workload, "allow", budget)
        row(workload.name, f"{cpu * 1e3:.3g} ms", workload.target, f"{ratio:.2f}")

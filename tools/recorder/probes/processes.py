"""What depends on a process's first use of CUDA: forks, visible devices and the default type."""

import json
import os
import signal
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from ..outcome import attempt
from . import Probe
from .common import Programs, ones


def _fork_after(call: Callable[[], Any]) -> Any:
    call()
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(30)  # A child does not inherit the worker's.
            os.write(writer, json.dumps(attempt(lambda: ones(1).item())).encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    with os.fdopen(reader) as pipe:
        return {"child": json.loads(pipe.read() or '"crashed"')}


def _ask_nvml() -> None:
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    torch.cuda.is_available()


def _visible(template: str) -> Any:
    # Keeps to the card that the user chose, which on a shared machine may not be number 0.
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ["CUDA_VISIBLE_DEVICES"] = template.format(first=first)
    return {
        "count": torch.cuda.device_count(),
        "available": torch.cuda.is_available(),
        "device": attempt(lambda: str(ones(1).device)),
    }


def _default_type() -> Any:
    torch.set_default_tensor_type("torch.cuda.FloatTensor")
    return torch.ones(1)


PROGRAMS: Programs = {
    "fork after a tensor": partial(_fork_after, lambda: ones(1)),
    "fork after is_available": partial(_fork_after, torch.cuda.is_available),
    "fork after is_available by NVML": partial(_fork_after, _ask_nvml),
    "fork after device_count": partial(_fork_after, torch.cuda.device_count),
    "no device visible": partial(_visible, ""),
    "one device visible": partial(_visible, "{first}"),
    "a device listed after an invalid one": partial(_visible, "-1,{first}"),
    "a CUDA type as the default": _default_type,
}


def probes() -> Iterator[Probe]:
    return (Probe(name, program, alone=True) for name, program in PROGRAMS.items())

"""What each operator returns on the device, and which of its tensors may stay on the CPU."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from ..outcome import attempt
from . import Probe
from .opinfo import Call, operators

POSITIONS = 4


def _finish(program: Callable[[], Any]) -> Any:
    result = program()
    torch.cuda.synchronize()
    return result


def _run(op: Any) -> Any:
    call = Call(op)
    outcomes = {"all on the device": attempt(partial(_finish, call.bind()))}
    if len(call.tensors) > 1:
        for number, position in enumerate(call.tensors[:POSITIONS]):
            outcomes[f"tensor {number} on the CPU"] = attempt(partial(_finish, call.bind(position)))
    return outcomes


def probes() -> Iterator[Probe]:
    return (Probe(name, partial(_run, op)) for name, op in operators().items())

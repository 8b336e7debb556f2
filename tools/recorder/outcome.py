"""Turns what a program did into JSON that is the same on any machine with the same card."""

import math
import re
import warnings
from collections.abc import Callable
from typing import Any

import torch

WORDS = 10


def first_words(text: str) -> str:
    """The start of a message, without its addresses, paths and numbers."""
    line = text.strip().partition("\n")[0].partition("(Triggered internally")[0]
    line = re.sub(r"(?<![\w/])(/[\w.+-]+){2,}", "PATH", line)
    line = re.sub(r"\b(0x[0-9a-fA-F]+|\d+(\.\d+)?)\b", "N", line)
    return " ".join(line.split()[:WORDS])


def describe(value: Any) -> Any:
    """Gives a tensor's form but not its elements, which a probe asks for with `tolist`."""
    if isinstance(value, torch.Tensor):
        form = f"{value.device.type} {describe(value.dtype)} {list(value.shape)}"
        if value.layout != torch.strided:
            return f"{form} {describe(value.layout)}"
        return form if value.is_contiguous() else f"{form} strides {list(value.stride())}"
    if isinstance(value, dict):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else str(value)
    if isinstance(value, torch.dtype | torch.layout):
        return str(value).removeprefix("torch.")
    if value is None or isinstance(value, int | str):
        return value
    return type(value).__name__


def attempt(program: Callable[[], Any]) -> dict[str, Any]:
    try:
        return {"returned": describe(program())}
    except Exception as error:
        return {"raised": type(error).__name__, "text": first_words(str(error))}


def attempt_with_warnings(program: Callable[[], Any]) -> dict[str, Any]:
    """Suits only warnings that torch gives every time: the others depend on earlier probes."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        outcome = attempt(program)
    return outcome | {"warnings": sorted({first_words(str(each.message)) for each in caught})}


def estimate(value: float, within: float) -> dict[str, float]:
    """A number with a tolerance of its own."""
    return {"about": round(value, 2), "within": within}

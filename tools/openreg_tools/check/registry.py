"""Declares checks, finds them, and runs one in this process."""

import importlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch

from openreg_tools.check import names
from openreg_tools.check.results import is_not_implemented

Function = TypeVar("Function", bound=Callable[..., None])


@dataclass(frozen=True)
class _Declaration:
    function: Callable[..., None]
    arguments: Callable[[], Iterable[tuple[str, ...]]]
    quick: bool | Callable[..., bool]
    step: str | None
    is_sweep: bool


_declarations: list[_Declaration] = []


def check(
    *choices: Iterable[str],
    each: Callable[[], Iterable[tuple[str, ...]]] | None = None,
    quick: bool | Callable[..., bool] = True,
    step: str | None = None,
) -> Callable[[Function], Function]:
    """Declares `function(device, *arguments)`, which fails by raising.

    There is a check for each combination of the `choices`, or, in a sweep of a database, for each
    tuple that `each` yields. Arguments are text without spaces, as they are part of a name. `quick`
    may be a function of them. `step` is the page of the porting guide, if it is not the area's.
    """

    def declare(function: Function) -> Function:
        arguments = each or (lambda: itertools.product(*choices))
        _declarations.append(
            _Declaration(function, arguments, quick, step, is_sweep=each is not None)
        )
        return function

    return declare


def collect(patterns: Sequence[str] = ("*",), *, sweeps: bool = True) -> list[names.Check]:
    """The checks that match any of the patterns. Listing a sweep imports its database."""
    checks = []
    for area, step in names.AREAS.items():
        if not any(names.may_match(pattern, area) for pattern in patterns):
            continue
        module = importlib.import_module(names.module_of(area))
        for each in _declarations:
            function = each.function.__name__
            wanted = any(names.may_match(pattern, f"{area}/{function}") for pattern in patterns)
            if (
                each.function.__module__ == module.__name__
                and wanted
                and (sweeps or not each.is_sweep)
            ):
                for arguments in each.arguments():
                    quick = each.quick(*arguments) if callable(each.quick) else each.quick
                    page = each.step or step
                    checks.append(
                        names.Check(area, function, arguments, quick, page, each.is_sweep)
                    )
    return [each for each in checks if any(names.matches(p, each.name) for p in patterns)]


def run(check: names.Check, device: torch.device) -> None:
    function = getattr(importlib.import_module(names.module_of(check.area)), check.function)
    torch.default_generator.manual_seed(0)
    function(device, *check.arguments)
    try:
        # A kernel that fails late must fail this check, and not the next.
        torch.accelerator.synchronize(device.index)
        # Blocks are cached by stream, so the checks' many streams would fill a small device.
        torch.accelerator.empty_cache()
    except Exception as error:
        if not is_not_implemented(error):
            raise

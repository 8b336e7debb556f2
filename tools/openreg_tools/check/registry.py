"""Declares checks, finds them, and runs one in this process."""

import collections
import importlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch

from openreg_tools.check import names
from openreg_tools.check.results import is_not_implemented

Function = TypeVar("Function", bound=Callable[..., None])

# By module: the name of a function, whether it is a sweep, and what lists its checks in an area.
_declared: dict[str, list[tuple[str, bool, Callable[[str], Iterator[names.Check]]]]]
_declared = collections.defaultdict(list)


def check(
    *choices: Iterable[str],
    database: str | None = None,
    quick: bool | Callable[..., bool] = True,
    step: str | None = None,
) -> Callable[[Function], Function]:
    """Declares `function(device, *arguments)`, which fails by raising.

    There is a check for each combination of the `choices`, or, in a sweep, for each entry of
    `sources.CASES[database]`. Arguments are text without spaces, as they are part of a name.
    `quick` may be a function of them. `step` is the page of the porting guide, if not the area's.
    """

    def cases() -> Iterable[tuple[str, ...]]:
        if database is None:
            return itertools.product(*choices)
        from openreg_tools.check.databases.sources import CASES

        return CASES[database]

    def declare(function: Function) -> Function:
        def checks(area: str) -> Iterator[names.Check]:
            for arguments in cases():
                is_quick = quick(*arguments) if callable(quick) else quick
                page = step or names.AREAS[area]
                yield names.Check(area, name, arguments, is_quick, page, is_sweep)

        name, is_sweep = function.__name__, database is not None
        _declared[function.__module__].append((name, is_sweep, checks))
        return function

    return declare


def collect(patterns: Sequence[str] = ("*",), *, sweeps: bool = True) -> list[names.Check]:
    """The checks that match any of the patterns. Listing a sweep imports the databases."""

    def is_wanted(start: str) -> bool:
        return any(names.may_match(pattern, start) for pattern in patterns)

    found: list[names.Check] = []
    for area in filter(is_wanted, names.AREAS):
        module = importlib.import_module(names.module_of(area))
        for name, is_sweep, checks in _declared[module.__name__]:
            if is_wanted(f"{area}/{name}") and (sweeps or not is_sweep):
                found += checks(area)
    return [each for each in found if any(names.matches(p, each.name) for p in patterns)]


def run(check: names.Check, device: torch.device) -> None:
    function = getattr(importlib.import_module(names.module_of(check.area)), check.function)
    run_function(lambda: function(device, *check.arguments), device)


def run_function(function: Callable[[], None], device: torch.device) -> None:
    torch.default_generator.manual_seed(0)
    function()
    try:
        # A kernel that fails late must fail this check, and not the next.
        torch.accelerator.synchronize(device.index)
        # Blocks are cached by stream, so the checks' many streams would fill a small device.
        torch.accelerator.empty_cache()
    except Exception as error:
        if not is_not_implemented(error):
            raise

"""Names the modules that hold memory at the peak."""

from collections import Counter
from typing import Any

from openreg_tools.fit.history import Module

_MOST_HOLDERS = 20


def name(module: Module, is_only_model: bool) -> str:
    if is_only_model and module.path[:1] not in ("", "*"):
        return module.path
    return f"{module.model}.{module.path}" if module.path else module.model


def has_one_model(holders: list[Any], modules: list[Module]) -> bool:
    models = {
        modules[number].model for number, _, use, _ in holders if number and use == "parameters"
    }
    return len(models) <= 1


def describe(holders: list[Any], modules: list[Module]) -> list[dict[str, Any]]:
    """The layers of a model count together. What no module holds goes by its line."""
    is_only_model = has_one_model(holders, modules)
    sizes: Counter[tuple[str | None, str | None, str]] = Counter()
    for number, line, use, size in holders:
        module = name(modules[number], is_only_model) if number else None
        sizes[module, line or None, use] += size
    return [
        {"module": module, "line": line, "use": use, "bytes": size}
        for (module, line, use), size in sizes.most_common(_MOST_HOLDERS)
    ]

"""Keeps `torch.compile` from reusing, from its cache on disk, a graph of an operator's old self.

That cache knows an operator by its name alone, though the graph holds what its fake kernel and its
backward did when they were traced.
"""

import hashlib
from types import CodeType
from typing import Any

from openreg._imports import when_imported


def _describe(value: object) -> object:
    """The same in every process, and for a function that has only moved."""
    code = getattr(value, "__code__", value)
    if isinstance(code, CodeType):
        return code.co_code, code.co_names, _describe(code.co_consts)
    if isinstance(value, list | tuple):
        return [_describe(each) for each in value]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    return type(value).__name__ if callable(value) else repr(value)


def note_definition(name: str, *parts: object) -> None:
    digest = hashlib.sha256(repr(_describe(parts)).encode()).hexdigest()

    def add_to_keys(config: Any) -> None:
        config.unsafe_marked_cacheable_functions[name] = digest  # All its entries are in each key.

    when_imported("torch._inductor.config", add_to_keys)

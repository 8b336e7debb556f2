"""Keeps `torch.compile` from reusing, from its cache on disk, a graph of an operator's old self.

That cache knows an operator by its name alone, though the graph holds what its fake kernel and its
backward did when they were traced.
"""

import hashlib
from types import CodeType
from typing import Any

from openreg._compat.imports import when_imported

_digests: dict[str, str] = {}  # By operator.
_config: Any = None  # Inductor's, which is too slow to import for the purpose.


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


def _add_to_keys(config: Any) -> None:
    global _config  # noqa: PLW0603
    _config = config
    config.unsafe_marked_cacheable_functions.update(_digests)  # All its entries are in each key.


def note_definition(name: str, *parts: object) -> None:
    _digests[name] = hashlib.sha256(repr(_describe(parts)).encode()).hexdigest()
    if _config is not None:
        _add_to_keys(_config)


when_imported("torch._inductor.config", _add_to_keys)

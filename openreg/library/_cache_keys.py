"""Keeps `torch.compile` from reusing, from its cache on disk, a graph of an operator's old self.

That cache knows an operator by its name alone, though the graph holds what its fake kernel and its
backward did when they were traced.
"""

import hashlib
from types import CodeType

from openreg._compat.patching import applied, extend

_digests: dict[str, str] = {}  # By operator.
_TARGET = "torch._inductor.config:unsafe_marked_cacheable_functions"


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


def _add_to_keys(marked: dict[str, str]) -> None:
    marked.update(_digests)  # All its entries are in each key.


def note_definition(name: str, *parts: object) -> None:
    _digests[name] = hashlib.sha256(repr(_describe(parts)).encode()).hexdigest()
    if _TARGET in applied:  # Otherwise Inductor, which is slow to import, gets them all later.
        extend(_TARGET, _add_to_keys)


extend(_TARGET, _add_to_keys)

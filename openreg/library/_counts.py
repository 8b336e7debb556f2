"""How often each `CustomOp` has run on each backend."""

import collections
import threading

import torch

from openreg.library._backends import KernelBackend, lookup

_lock = threading.Lock()
_operators: list[type] = []
_counts: collections.Counter[tuple[int, str]] = collections.Counter()


def call_counts() -> collections.Counter[tuple[type, KernelBackend]]:
    """The calls of `run` by operator class and backend, compiled ones included."""
    with _lock:
        return collections.Counter(
            {(_operators[number], lookup(name)): n for (number, name), n in _counts.items()}
        )


def reset_call_counts() -> None:
    """Sets every count of `call_counts` to zero."""
    with _lock:
        _counts.clear()


def add_operator(operator: type) -> int:
    """Returns the number by which `count` knows it."""
    with _lock:
        _operators.append(operator)
        return len(_operators) - 1


def count(operator: int, backend: str) -> None:
    if not torch.compiler.is_compiling():
        _add(operator, backend)
    elif not torch.compiler.is_exporting():  # An exported program must not depend on this module.
        torch.ops.openreg._count_call.default(operator, backend)


def _add(operator: int, backend: str) -> None:
    with _lock:
        _counts[operator, backend] += 1


# Compiled code runs none of `run`'s Python, so there the count is a step of the graph.
_library = torch.library.Library("openreg", "FRAGMENT")
_library.define("_count_call(int operator, str backend) -> ()")
_library.impl("_count_call", _add, "CompositeExplicitAutograd")
torch.library.register_fake("openreg::_count_call", lambda operator, backend: None, lib=_library)
torch.fx.node.has_side_effect(torch.ops.openreg._count_call.default)

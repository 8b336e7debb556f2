"""How a front end lists what it lowers each of its language's operations to."""

from collections.abc import Callable
from typing import Any, TypeVar

_Rule = TypeVar("_Rule", bound=Callable[..., Any])


class Rules(dict[str, Callable[..., Any]]):
    def of(self, *names: str) -> Callable[[_Rule], _Rule]:
        def add(rule: _Rule) -> _Rule:
            self.update(dict.fromkeys(names, rule))
            return rule

        return add

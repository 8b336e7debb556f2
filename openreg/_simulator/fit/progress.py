"""Decides when a training loop has shown its peak."""

import dataclasses
import functools
import gc
import time
import weakref
from collections.abc import Callable
from typing import Any

from torch.optim import Optimizer

from openreg._simulator.cuda_mode.patches import Patches

# The peak is steady once every optimizer has taken this many steps without raising it.
STEADY_STEPS = 3
# Samples differ in length, so a peak creeps up for ever. A rise below this share is no new peak.
SMALLEST_RISE = 0.01
# How long the run then goes on, so that a short script reaches its end.
GRACE_SECONDS = 10.0
# How long an optimizer that does not step is waited for, while the others raise nothing.
PATIENCE_SECONDS = 60.0
# How long slow steps go on after the first, steady or not.
LONGEST_SECONDS = 30.0
# The second step is the first in which the optimizer's state and the activations meet.
FEWEST_STEPS = 2


@dataclasses.dataclass
class _Steps:
    optimizer: "weakref.ref[Optimizer]"
    total: int = 0
    since_peak: int = 0


def _is_on_device(optimizer: Optimizer) -> bool:
    groups = getattr(optimizer, "param_groups", ())
    return any(each.is_cuda for group in groups for each in group["params"])


class Progress:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.steps = 0
        self.has_had_optimizer = False
        self._clock = clock
        self._optimizers: dict[int, _Steps] = {}  # By id, since an optimizer may define equality.
        self._peak = 0
        self._peak_time = clock()
        self._has_risen_late = False
        self._steady_since: float | None = None
        self._training_since: float | None = None  # When every optimizer had taken a step.

    def watch_new_optimizers(self, patches: Patches) -> None:
        initialize = Optimizer.__init__

        @functools.wraps(initialize)
        def initialize_and_watch(optimizer: Optimizer, *args: Any, **kwargs: Any) -> None:
            initialize(optimizer, *args, **kwargs)
            self.watch(optimizer)

        patches.set(Optimizer, "__init__", initialize_and_watch)

    def watch(self, optimizer: Optimizer) -> _Steps:
        self.has_had_optimizer = True
        key = id(optimizer)
        if key not in self._optimizers:
            reference = weakref.ref(optimizer, lambda _: self._optimizers.pop(key, None))
            self._optimizers[key] = _Steps(reference)
        return self._optimizers[key]

    def note_inner_step(self, optimizer: Optimizer) -> None:
        """Of an optimizer that another one calls. It is part of that one's step."""
        steps = self.watch(optimizer)
        steps.total += 1
        steps.since_peak += 1

    def note_step(self, optimizer: Optimizer, peak: int) -> None:
        """`peak` is any measure that rises whenever the peak does."""
        self.steps += 1
        self.note_inner_step(optimizer)
        if peak > self._peak * (1 + SMALLEST_RISE):
            self._peak, self._peak_time = peak, self._clock()
            self._has_risen_late = self.watch(optimizer).total > FEWEST_STEPS
            for each in list(self._optimizers.values()):
                each.since_peak = 0
        if any(each.since_peak < STEADY_STEPS for each in self._live()):
            self._steady_since = None
        elif self._steady_since is None:
            self._steady_since = self._clock()
        if any(each.total == 0 for each in self._live()):
            self._training_since = None
        elif self._training_since is None:
            self._training_since = self._clock()

    def is_steady(self) -> bool:
        since = self._steady_since
        return since is not None and self._clock() - since >= GRACE_SECONDS

    def has_trained_long_enough(self) -> bool:
        since = self._training_since
        if since is None or self._clock() - since < LONGEST_SECONDS:
            return False
        return all(each.total >= FEWEST_STEPS for each in self._live())

    def is_rising(self) -> bool:
        """Whether one of the last steps raised the peak, other than those that always do."""
        return self._steady_since is None and self._has_risen_late

    def has_waited_in_vain(self) -> bool:
        """Whether the loop goes on and on without one of its optimizers."""
        if self._steady_since is not None or self._clock() - self._peak_time < PATIENCE_SECONDS:
            return False
        most = max((each.since_peak for each in self._live()), default=0)
        return most >= 10 * STEADY_STEPS

    def count_unused(self) -> int:
        """The live optimizers that have never stepped, so that their state is in no peak."""
        if any(each.total == 0 for each in self._live()):
            gc.collect()  # One that was replaced may be held only by a cycle.
        return sum(each.total == 0 for each in self._live())

    def optimizers(self) -> list[Optimizer]:
        found = (each.optimizer() for each in list(self._optimizers.values()))
        return [each for each in found if each is not None]

    def _live(self) -> list[_Steps]:
        found = ((each, each.optimizer()) for each in list(self._optimizers.values()))
        return [each for each, optimizer in found if optimizer and _is_on_device(optimizer)]

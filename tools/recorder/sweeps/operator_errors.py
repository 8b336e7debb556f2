"""The inputs that OpInfo expects each operator to refuse."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ..probes import Probe
from . import samples
from .observing import Calls, observing
from .operators import swept_operators


def _run(op: Any) -> Calls:
    with observing() as observer:
        # Made on the device, since some overlap in memory or mix devices on purpose.
        for number, error in enumerate(samples.draw(lambda: op.error_inputs("cuda"))):
            args, kwargs = samples.arguments_of(error.sample_input)
            observer.call(str(number), partial(op, *args, **kwargs), args)
    return observer.calls


def probes() -> Iterator[Probe]:
    for name, op in swept_operators().items():
        if op.error_inputs_func is not None:
            yield Probe(name, partial(_run, op))

"""Checks that find GPU bugs. docs/finding-bugs.md describes them."""

import openreg
from openreg._device_module._utils import publish
from openreg._simulator.sanitizer import memory, pipelining, sanitizer, tracing


def register() -> None:
    publish(openreg, sanitizer.HazardError, sanitizer.sanitize, memory.inject_oom, memory.no_leaks)
    pipelining.register()
    tracing.register()

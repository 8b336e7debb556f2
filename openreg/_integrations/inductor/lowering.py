"""Has Inductor prepare a graph for its C++ code generator.

Where lowering and fusion depend on the generator, Inductor asks whether the device is the CPU and
otherwise assumes Triton. Some of those paths fail on C++ loops, and one gives `argmax` the wrong
index. It has no hook for the question, so the two functions that answer it are replaced. They only
steer the compiler: buffers keep their device.
"""

from typing import Any

# `graph` imports `get_device_type` by name, and must keep the original.
from torch._inductor import graph, ir  # noqa: F401

from openreg._compat.patching import replace

_device_type = ir.get_device_type


def _generator_type(value: Any) -> str | None:
    device_type = _device_type(value)
    return "cpu" if device_type == "openreg" else device_type


def _is_cpu(node: Any) -> bool:
    return _generator_type(node.get_device()) == "cpu"


def follow_the_cpu() -> None:
    replace("torch._inductor.ir:get_device_type", lambda _: _generator_type)
    replace("torch._inductor.scheduler:BaseSchedulerNode.is_cpu", lambda _: _is_cpu)

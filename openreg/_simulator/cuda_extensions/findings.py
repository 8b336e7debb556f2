"""The sanitizer's findings about where a kernel is launched.

Outside a capture, a launch on the wrong stream needs none. It is found as a race with other work.
"""

import struct
from collections.abc import Sequence

import torch

from openreg._C import sanitizer
from openreg._simulator.cuda_extensions.memory import device_holding
from openreg._simulator.cuda_mode.streams import handle_of


def _only_other_device(parameters: Sequence[bytes], own: int) -> int | None:
    """A kernel that also has memory of its own device is taken to use its peer's on purpose."""
    other = None
    for parameter in parameters:
        for (word,) in struct.iter_unpack("<Q", parameter[: len(parameter) // 8 * 8]):
            device = device_holding(word)
            if device == own:
                return None
            if device is not None:
                other = device
    return other


def check_launch(name: str, stream: torch.Stream, parameters: Sequence[bytes]) -> None:
    if handle_of(stream) == 0 and torch.cuda.is_current_stream_capturing():
        sanitizer.report(
            "stream-race",
            f"stream-race: {name} is launched on the default stream while the current one is "
            "being captured. It runs once, now, and the graph's replays leave it out.\n"
            "  fix:     launch it on at::cuda::getCurrentCUDAStream()",
            name,
        )
    other = _only_other_device(parameters, stream.device_index)
    if other is not None:
        sanitizer.report(
            "wrong-device",
            f"wrong-device: {name} is launched on cuda:{stream.device_index}, and its tensors are "
            f"on cuda:{other}. A GPU faults, or with peer access races with that device's work.\n"
            "  fix:     put `const c10::cuda::CUDAGuard guard(tensor.device());` before the launch",
            name,
        )

"""What the idle runtime cannot decide, since its kernels and NVIDIA's libraries do nothing."""

import contextlib
import ctypes

VALUES = "values"  # The host has read values that no kernel wrote.
LIBRARY = "library"  # One of NVIDIA's libraries would have had a say.
MEMORY = "memory"  # cuDNN would have asked for most of the memory that the call takes.

_SYMBOLS = {VALUES: "idleDownloads", LIBRARY: "idleLibraryCalls", MEMORY: "idleUnknownSizes"}
_counters: dict[str, ctypes.c_int64] = {}
with contextlib.suppress(ValueError):  # Only the idle runtime has these symbols.
    for _reason, _symbol in _SYMBOLS.items():
        _counters[_reason] = ctypes.c_int64.in_dll(ctypes.CDLL(None), _symbol)

IS_IDLE = bool(_counters)


class Watch:
    """Tells which of those has happened since it was made. Elsewhere, none ever has."""

    def __init__(self) -> None:
        self._before = {reason: counter.value for reason, counter in _counters.items()}

    def fields(self) -> dict[str, list[str]]:
        """What to add to an outcome."""
        reasons = [each for each, count in self._before.items() if _counters[each].value != count]
        return {"undecided": reasons} if reasons else {}

"""The sanitizer, which reports what CUDA gets silently wrong."""

from collections.abc import Iterator
from contextlib import contextmanager

from openreg._C import sanitizer


class HazardError(RuntimeError):
    """A finding of the sanitizer.

    `kind` is "stream-race", "use-after-free", "host-race" or "uninitialized-read".
    """

    __module__ = "openreg"

    def __init__(self, message: str, kind: str) -> None:
        super().__init__(message)
        self.kind = kind

    def __reduce__(self) -> tuple[type["HazardError"], tuple[str, str]]:
        return type(self), (str(self), self.kind)


@contextmanager
def sanitize() -> Iterator[None]:
    """Checks every thread's use of the devices until the block ends. Blocks may nest.

    A hazard raises `HazardError` at the offending call where possible, and otherwise at the next
    device call or on leaving the block. Tensors made earlier count as written and at rest.
    """
    sanitizer.start_sanitizer()
    try:
        yield
    except Exception as error:
        if (finding := sanitizer.stop_sanitizer()) is not None:
            raise finding from error
        raise
    except BaseException:  # An interrupt or an exit is not to be replaced.
        sanitizer.stop_sanitizer()
        raise
    if (finding := sanitizer.stop_sanitizer()) is not None:
        raise finding


def take_findings() -> list[HazardError]:
    """The findings since the last call, raised or not. At most the first 100."""
    return sanitizer.take_findings()

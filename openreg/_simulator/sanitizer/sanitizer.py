"""The sanitizer, which reports what CUDA gets silently wrong."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from openreg._C import sanitizer


class HazardError(RuntimeError):
    """A finding of the sanitizer.

    `kind` is "stream-race", "use-after-free", "host-race" or "uninitialized-read", or inside a
    kernel also "out-of-bounds", "program-race", "thread-race", "bad-barrier", "offset-overflow",
    "false-hint" or "misaligned-descriptor", or for a CUDA extension's launch "wrong-device".
    An error for several findings has the first's kind.
    """

    __module__ = "openreg"

    def __init__(self, message: str, kind: str) -> None:
        super().__init__(message)
        self.kind = kind

    def __reduce__(self) -> tuple[type["HazardError"], tuple[str, str]]:
        return type(self), (str(self), self.kind)


@dataclasses.dataclass
class Summary:
    """What `sanitize` gives. It is filled in as the block ends."""

    findings: list[HazardError] = dataclasses.field(default_factory=list)  # Those raised then.
    ignored: dict[str, int] = dataclasses.field(default_factory=dict)  # Counts by rule.


def as_one_error(findings: Sequence[HazardError]) -> HazardError:
    if len(findings) == 1:
        return findings[0]
    texts = "\n".join(map(str, findings))
    return HazardError(f"{len(findings)} distinct findings.\n{texts}", findings[0].kind)


@contextmanager
def sanitize(*, collect: bool = False, ignore: str | Iterable[str] = ()) -> Iterator[Summary]:
    """Checks every thread's use of the devices until the block ends. Blocks may nest.

    A hazard raises `HazardError` at the offending call where possible, and otherwise at the next
    device call or on leaving the block. Tensors made earlier count as written and at rest.

    With `collect`, the program goes on, and one error at the end has every distinct finding. Each
    rule in `ignore` is `KIND` or `KIND:WHERE`, as in `"out-of-bounds:some_package"`.
    """
    scope = sanitizer.start_sanitizer(
        collect, ignore if isinstance(ignore, str) else "\n".join(ignore)
    )
    summary = Summary()

    def stop() -> None:
        summary.findings, summary.ignored = sanitizer.stop_sanitizer(scope)

    try:
        yield summary
    except BaseException as error:
        stop()
        # An interrupt is not to be replaced, and nor is an exit that has failed already.
        is_clean_exit = isinstance(error, SystemExit) and not error.code
        if summary.findings and (isinstance(error, Exception) or is_clean_exit):
            raise as_one_error(summary.findings) from error
        raise
    stop()
    if summary.findings:
        raise as_one_error(summary.findings)


def take_findings() -> list[HazardError]:
    """The findings since the last call, raised or not. At most the first 100."""
    return sanitizer.take_findings()


def take_ignored() -> dict[str, int]:
    """How many findings each rule has ignored since the last call."""
    return sanitizer.take_ignored()

"""The `openreg` logger, which at debug level shows every kernel, allocation and free."""

import logging

from openreg._C import log
from openreg._compat.patching import replace

_logger = logging.getLogger("openreg")


class _LevelCache(dict[int, bool]):
    """`logging` has no notice of a changed level, but it then empties each logger's cache."""

    def clear(self) -> None:
        super().clear()
        _follow_level()


def _follow_level() -> None:
    # Asking the logger at each launch would cost more than a small kernel does.
    if _logger.getEffectiveLevel() <= logging.DEBUG:
        log.start(_logger.debug)
    else:
        log.stop()


def register() -> None:
    replace("openreg._simulator.library:_logger._cache", lambda _: _LevelCache())
    _follow_level()

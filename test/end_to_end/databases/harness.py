"""The standard of these tests: the CPU's every bit, under both fallbacks."""

from functools import partial

from openreg_tools.check.comparison import Harness

from openreg._testing import fallback_mode

HARNESS = Harness(
    "openreg",
    exact=True,
    modes={f"with fallback {mode}": partial(fallback_mode, mode) for mode in ("allow", "copy")},
)

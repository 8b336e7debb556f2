"""For running many tests in one process, each with its own findings and a working device."""

from openreg._C.cuda_mode import revive as revive_device
from openreg._C.fit import skip_large_kernels
from openreg._simulator.cuda_mode import suspended as cuda_mode_suspended
from openreg._simulator.cuda_mode.kernels import take_substitutions
from openreg._simulator.sanitizer.sanitizer import as_one_error, take_findings, take_ignored

__all__ = [
    "as_one_error",
    "cuda_mode_suspended",
    "revive_device",
    "skip_large_kernels",
    "take_findings",
    "take_ignored",
    "take_substitutions",
]

"""Custom operators, and kernels written in Python."""

from openreg.library._backends import KernelBackend
from openreg.library._counts import call_counts, reset_call_counts
from openreg.library._custom_op import custom_op
from openreg.library._flags import checkpoint_policy
from openreg.library._function import CustomOp, save_if_needed
from openreg.library._kernels import Registration, fallback, kernel

__all__ = [
    "CustomOp",
    "KernelBackend",
    "Registration",
    "call_counts",
    "checkpoint_policy",
    "custom_op",
    "fallback",
    "kernel",
    "reset_call_counts",
    "save_if_needed",
]

"""Kinds of probe that make many calls each, and record everything about a call but its values.

A probe's outcome is a table from each call's name to what `observing.Observer` saw of it.
"""

SWEEPS = (
    "operators",
    "operator_forms",
    "operator_errors",
    "sparse",
    "foreach",
    "modules",
    "optimizers",
    "attention_calls",
    "cuda_calls",
    "sizes",
    "models",
)

# Their tensors are too large to compute with, so openreg skips the kernels, as `openreg fit` does.
TOO_LARGE_TO_COMPUTE = ("sizes", "models")

"""Lasting changes to torch: `table` lists them, and `patching` makes them.

The other modules here hold those that any backend needs.
"""

from openreg._compat import (
    dynamo,
    fake_tensors,
    flop_counter,
    generators,
    opcheck,
    precision,
    sparse_parameters,
)


def register() -> None:
    for module in (
        dynamo,
        fake_tensors,
        flop_counter,
        generators,
        opcheck,
        precision,
        sparse_parameters,
    ):
        module.register()

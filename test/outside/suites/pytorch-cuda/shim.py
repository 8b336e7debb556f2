"""Lets PyTorch 2.8's CUDA tests run in one process, on a later torch."""

import pytest


def pytest_configure():
    """2.8 writes `@serialTest` without parentheses, which later harnesses refuse."""
    from torch.testing._internal import common_utils  # Only now, since it looks for a GPU.

    serial_test = common_utils.serialTest

    def with_or_without_parentheses(condition=True):
        if callable(condition):
            return serial_test()(condition)
        return serial_test(condition)

    common_utils.serialTest = with_or_without_parentheses


@pytest.fixture(autouse=True)
def lift_the_memory_limit(request):
    """One test limits the process to 120 MiB and never lifts the limit."""
    yield
    if request.node.name == "test_garbage_collect_expandable":
        import torch

        torch.cuda.set_per_process_memory_fraction(1.0)

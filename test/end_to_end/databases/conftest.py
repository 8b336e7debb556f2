from collections import defaultdict

import pytest
import torch

from openreg._simulator.sanitizer.memory import release_garbage


def _memory():
    """Bytes in tensors, and bytes that the cache cannot give back, over all devices."""
    torch.openreg.empty_cache()
    devices = range(torch.openreg.device_count())
    allocated = sum(torch.openreg.memory_allocated(device) for device in devices)
    reserved = sum(torch.openreg.memory_reserved(device) for device in devices)
    return allocated, reserved


@pytest.fixture(autouse=True)
def no_leaks(sanitized):
    """Fails a test that leaves device memory behind, as a CPU library's cache would.

    The databases hold correct programs, so they also show that the sanitizer stays quiet.
    """
    start = _memory()
    yield

    def grew():
        return any(now > before for now, before in zip(_memory(), start, strict=True))

    if grew():
        release_garbage()
        assert not grew(), f"(allocated, reserved) went from {start} to {_memory()}"


def pytest_terminal_summary(terminalreporter):
    """After an exhaustive OpInfo run, prints the share of operators that agree with the CPU."""
    agrees = defaultdict(dict)
    for category in ("passed", "xfailed", "failed", "error"):
        for report in terminalreporter.stats.get(category, ()):
            if dtype := dict(getattr(report, "user_properties", ())).get("coverage"):
                agrees[dtype][report.nodeid] = category == "passed"
    if not agrees:
        return
    terminalreporter.section("OpInfo operators that agree with the CPU")
    for dtype, operators in agrees.items():
        count, total = sum(operators.values()), len(operators)
        terminalreporter.line(f"{dtype:<10} {count:>4} of {total:<4} {count / total:7.2%}")

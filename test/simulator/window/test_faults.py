import signal

import pytest

PRELUDE = "import ctypes, faulthandler, torch, openreg\n"


@pytest.mark.parametrize(
    ("before", "after"), [("", ""), ("faulthandler.enable()", ""), ("", "faulthandler.enable()")]
)
def test_reading_a_device_pointer_dies_with_an_explanation(before, after, run_python):
    code = f"""{before}
x = torch.ones(100, device="openreg:1")
{after}
def culprit():
    ctypes.string_at(x.data_ptr() + 64, 1)
culprit()
"""
    result = run_python(PRELUDE + code, check=False)
    assert result.returncode == -signal.SIGSEGV
    assert "on openreg:1, 64 bytes into an allocation of 400 bytes" in result.stderr
    assert "in culprit" in result.stderr

import os
import subprocess
import sys
import textwrap

import pytest

import openreg  # SIMULATOR ONLY
from openreg import _C  # SIMULATOR ONLY
from openreg._checks.sanitizer import take_findings  # SIMULATOR ONLY
from openreg._testing import fallback_mode


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the exhaustive sweeps")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        sweeps = [item for item in items if item.get_closest_marker("full")]
        items[:] = [item for item in items if not item.get_closest_marker("full")]
        config.hook.pytest_deselected(items=sweeps)


@pytest.fixture(
    params=[
        "allow",
        "copy",  # SIMULATOR ONLY
    ]
)
def fallback(request):
    """Runs a test under each way that the fallback has of reaching device memory."""
    with fallback_mode(request.param):
        yield request.param


# SIMULATOR ONLY BEGIN
@pytest.fixture
def daemon():
    """Runs a test's fallback kernels in the device process, and gives that process's id."""
    was_enabled = _C.daemon.exchange_enabled(True)
    yield _C.daemon.process_id()
    _C.daemon.exchange_enabled(was_enabled)


@pytest.fixture
def sanitized():
    """Runs a test under the sanitizer, and fails it for any finding, even one that it caught."""
    take_findings()
    with openreg.sanitize():
        yield
    assert take_findings() == []


# SIMULATOR ONLY END


@pytest.fixture
def run_python(tmp_path):
    """Runs code in a fresh interpreter, and returns the `CompletedProcess`, with text output.

    The child sees no `OPENREG_*` setting but those in `env`. Unless `check` is false, the test
    fails if the child does. The code is a file, so `multiprocessing` can spawn from it.
    """

    def run(code, env=None, *, check=True, timeout=180):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(code))
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("OPENREG_")}
        result = subprocess.run(
            [sys.executable, script],
            env=inherited | (env or {}),
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
        if check:
            assert result.returncode == 0, f"{result.stdout}\n{result.stderr}"
        return result

    return run

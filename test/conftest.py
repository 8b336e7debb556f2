import os
import subprocess
import sys
import textwrap

import pytest

import openreg  # SIMULATOR ONLY
from openreg import _C  # SIMULATOR ONLY
from openreg._simulator.sanitizer.sanitizer import take_findings  # SIMULATOR ONLY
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


@pytest.fixture
def install_backend(tmp_path):
    """Gives a `torch.backends` entry point, by default ours, to a child started in `folder`."""

    def install(name="openreg", target="openreg_tools.autoload:autoload", folder=tmp_path):
        record = folder / f"{name}-0.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n")
        (record / "entry_points.txt").write_text(f"[torch.backends]\n{name} = {target}\n")

    return install


# SIMULATOR ONLY END


@pytest.fixture(scope="session")
def python():
    """Runs a fresh interpreter, and returns the `CompletedProcess`, with text output.

    The child sees no `OPENREG_*` setting but those in `env`. Unless `check` is false, the test
    fails if the child does.
    """

    def run(*arguments, cwd=None, env=None, check=True, timeout=180):
        inherited = {k: v for k, v in os.environ.items() if "OPENREG_" not in k}
        result = subprocess.run(
            [sys.executable, *arguments],
            env=inherited | (env or {}),
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
        if check:
            assert result.returncode == 0, f"{result.stdout}\n{result.stderr}"
        return result

    return run


@pytest.fixture
def run_python(python, tmp_path):
    """The same for code, in `tmp_path`. It is a file, so `multiprocessing` can spawn from it."""

    def run(code, env=None, **options):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(code))
        return python(script, cwd=tmp_path, env=env, **options)

    return run

"""What every folder shares, and which folders a build collects.

A part's tests stand in its folder, and may use the core and the parts that it needs. A test that
uses a further part says so with `@pytest.mark.needs`. Fixtures and hooks that one folder offers to
the others are in its plugin.py.
"""

import importlib.util
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from openreg._build import PARTS
from openreg._testing import fallback_mode

HERE = Path(__file__).parent

# Only a simulator has a way for the fallback to reach device memory without copying it.
FALLBACK_MODES = ["allow", "copy"] if (HERE / "simulator").is_dir() else ["allow"]

FOLDERS_OF_PARTS = {
    HERE / "native": "kernels",
    HERE / "tools" / "codegen": "kernels",
    HERE / "compat": "compat",
    **{path: path.name for name in ("aten", "integrations") for path in HERE.glob(f"{name}/*/")},
}
collect_ignore = [
    str(path) for path, part in FOLDERS_OF_PARTS.items() if path.is_dir() and part not in PARTS
]


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the exhaustive sweeps")


def pytest_configure(config):
    for marker in (
        "needs(*parts): is skipped in a build that lacks one of these optional parts",
        "correct_program: uses streams and memory correctly, which a plugin may check",
    ):
        config.addinivalue_line("markers", marker)
    for path in sorted(HERE.rglob("plugin.py")):
        spec = importlib.util.spec_from_file_location(f"{path.parent.name}_plugin", path)
        plugin = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(plugin)
        config.pluginmanager.register(plugin)


def pytest_collection_modifyitems(config, items):
    for item in items:
        needed = {part for mark in item.iter_markers("needs") for part in mark.args}
        if missing := sorted(needed.difference(PARTS)):
            item.add_marker(pytest.mark.skip(reason=f"this build lacks {', '.join(missing)}"))
    if not config.getoption("--full"):
        sweeps = [item for item in items if item.get_closest_marker("full")]
        items[:] = [item for item in items if not item.get_closest_marker("full")]
        config.hook.pytest_deselected(items=sweeps)


@pytest.fixture(params=FALLBACK_MODES)
def fallback(request):
    """Runs a test under each way that the fallback has of reaching device memory."""
    with fallback_mode(request.param):
        yield request.param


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

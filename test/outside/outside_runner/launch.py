"""Starts pytest on a checkout, and gives the result of every test that it collects."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from outside_runner.results import Result
from outside_runner.suite import CannotRun, Suite

PLUGINS = [
    "xdist.plugin",
    "openreg_tools.pytest_plugin",
    "outside_runner.selection",
    "outside_runner.reporting",
]
FINISHED = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


def _environment(suite: Suite, checkout: Path) -> dict[str, str]:
    """The caller's, without what would make the counts differ from one shell to another."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OPENREG_", "PYTEST_"))
        and name not in ("CI", "CUDA_VISIBLE_DEVICES")
    }
    python_path = [checkout / folder for folder in suite.python_path]
    python_path += [suite.folder, Path(__file__).parents[1]]
    for inherited in os.environ.get("PYTHONPATH", "").split(os.pathsep):
        if inherited:
            python_path.append(Path(inherited).resolve())
    environment["PYTHONPATH"] = os.pathsep.join(map(str, python_path))
    # Tests start `python` and `torchrun` by name, and must get this environment's.
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    environment["PYTHONHASHSEED"] = "0"  # A new worker must collect the tests in the same order.
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    environment["HF_HUB_OFFLINE"] = "1"
    environment["OMP_NUM_THREADS"] = "1"
    return environment | {name: str(value) for name, value in suite.environment.items()}


def _command(suite: Suite, checkout: Path, output: Path) -> list[str]:
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
    for plugin in PLUGINS:
        command += ["-p", plugin]
    if suite.out_of_memory_is_not_run:
        command += ["-p", "outside_runner.memory"]
    if (suite.folder / "shim.py").exists():
        command += ["-p", "shim"]
    return [
        *command,
        f"--outside-suite={suite.folder}",
        f"--outside-output={output}",
        f"--rootdir={checkout}",
        "--override-ini=addopts=",
        "--continue-on-collection-errors",
        # One worker runs the tests in order, and xdist replaces it whenever it dies.
        "--numprocesses=1",
        "--max-worker-restart=1000",
        # faulthandler's watchdog needs no GIL, so it also ends a test that hangs in C++.
        f"--override-ini=faulthandler_timeout={suite.timeout}",
        "--override-ini=faulthandler_exit_on_timeout=true",
        # pytest shows only its progress, since it does not know which failures are expected.
        "-qq",
        "--no-header",
        "--no-summary",
        "--tb=short",
        *suite.arguments,
        *(str(checkout / path) for path in suite.tests),
    ]


def _call(command: list[str], folder: Path, environment: dict[str, str]) -> int:
    """Afterwards it ends the command's process group, where a hung test may have left children."""
    with subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True) as process:
        try:
            return process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run_tests(suite: Suite, checkout: Path, keyword: str | None) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder)
        command = _command(suite, checkout, output)
        if keyword is not None:
            command += ["-k", keyword]
        status = _call(command, checkout / suite.working_directory, _environment(suite, checkout))
        results = output / "results.json"
        if status not in FINISHED or not results.exists():
            raise CannotRun(f"pytest did not finish the suite. Its exit status was {status}.")
        return [Result(**fields) for fields in json.loads(results.read_text())]

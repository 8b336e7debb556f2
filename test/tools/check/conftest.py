import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
COMMAND = [sys.executable, "-c", "from openreg_tools.cli import main; main()", "check"]


@pytest.fixture(scope="session")
def launch():
    """Starts Python or `openreg check` in a folder, with planted_faults.py on its path."""

    def launch(folder, *arguments, program=COMMAND, **env):
        path = [Path(__file__).parent, ROOT, ROOT / "tools", os.environ.get("PYTHONPATH")]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("OPENREG_")}
        return subprocess.Popen(
            [*program, *arguments],
            cwd=folder,
            env=inherited | {"PYTHONPATH": ":".join(str(each) for each in path if each)} | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return launch


@pytest.fixture(scope="session")
def run(launch):
    """The same, to its end."""

    def run(*arguments, **options):
        with launch(*arguments, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=1800)
            finally:
                process.terminate()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    return run

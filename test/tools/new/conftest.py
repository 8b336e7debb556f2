import fcntl
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass
class Backend:
    """A built project, which is installed for a process that has `env`."""

    project: Path

    @property
    def env(self):
        inherited = {k: v for k, v in os.environ.items() if "OPENREG_" not in k}
        path = os.pathsep.join(filter(None, [str(self.project), os.environ.get("PYTHONPATH")]))
        # With a GPU in sight, autoload would stand aside.
        return inherited | {"PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": ""}

    def run(self, *arguments, check=True, **env):
        """Runs Python in the project's folder."""
        result = subprocess.run(
            [sys.executable, *arguments],
            cwd=self.project,
            env=self.env | env,
            capture_output=True,
            text=True,
            timeout=1800,
            check=False,
        )
        assert not check or result.returncode == 0, f"{result.stdout}\n{result.stderr}"
        return result

    def openreg(self, *arguments, **options):
        """Runs the `openreg` script. `python -m openreg` would try to load openreg's backend."""
        script = "from openreg_tools.cli import main; main()"
        return self.run("-c", script, *arguments, **options)


def _build(folder):
    """Only the driver is compiled twice."""
    project = folder / "simulated"
    subprocess.run([sys.executable, "-m", "openreg", "new", "acme", project], check=True)
    backend = Backend(project)
    build = ("setup.py", "--quiet", "egg_info", "build_ext", "--inplace")
    cache = {"CCACHE_BASEDIR": str(project)}  # So that a run in another folder finds the objects.
    backend.run(*build, ACME_DRIVER="minimal_driver", **cache)
    shutil.copytree(project, folder / "minimal", ignore=shutil.ignore_patterns("build"))
    backend.run(*build, **cache)


@pytest.fixture(scope="session")
def _built(tmp_path_factory):
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent
    with (shared / "kit.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (shared / "kit").exists():
            _build(shared / "kit")
    return shared / "kit"


@pytest.fixture(scope="session")
def acme(_built):
    """What `openreg new acme` writes, built. It takes minutes, so mark the test `full`."""
    return Backend(_built / "simulated")


@pytest.fixture(scope="session")
def acme_without_window(_built):
    """The same objects, linked with the minimal driver."""
    return Backend(_built / "minimal")

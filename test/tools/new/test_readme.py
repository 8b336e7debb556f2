"""A vendor's first hour: each kit is installed and ported by the commands of its own README."""

import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import ninja
import pytest
from openreg_tools.new import project

CATCH2 = Path(__file__).parents[3] / "build" / "catch2"


def make_environment(folder):
    """A virtual environment that borrows every package of this one but openreg."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": str(folder)}))
    lenders = {*site.getsitepackages(), site.getusersitepackages()}
    for lender in (Path(each) for each in sys.path if each in lenders):
        for entry in lender.glob("*"):
            is_wanted = "openreg" not in entry.name and entry.name != "__pycache__"
            if is_wanted and not (packages / entry.name).exists():
                (packages / entry.name).symlink_to(entry)
    (folder / "bin" / "ninja").symlink_to(shutil.which(Path(ninja.BIN_DIR, "ninja")))
    for module in ("cmake", "pip"):
        script = folder / "bin" / module
        script.write_text(f'#!/bin/sh\nexec python -m {module} "$@"\n')
        script.chmod(0o755)


class Vendor:
    """Has a new project, and a Python of their own in which to install it."""

    def __init__(self, home, parts):
        self.home, self.project = home, home / "acme"
        project.create("acme", self.project, parts)
        make_environment(home / "venv")

    def commands(self, heading, language="sh"):
        """The blocks of code in one section of the README."""
        readme = (self.project / "README.md").read_text()
        section = re.search(rf"(?ms)^#+ {heading}.*?(?=^#+ )", readme)[0]
        return re.findall(rf"(?ms)^```{language}\n(.*?)^```", section)

    def run(self, script, program="bash -e", cwd=None):
        ours = re.compile(r"_?OPENREG_|PYTEST_|PYTHONPATH")
        env = {name: value for name, value in os.environ.items() if not ours.match(name)} | {
            "PATH": f"{self.home / 'venv' / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "PIP_NO_INDEX": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "CMAKE_ARGS": "-DCMAKE_BUILD_TYPE=None",  # Optimizing would take most of the time.
            "CCACHE_BASEDIR": str(self.home),  # So that a run in another folder finds the objects.
            "CUDA_VISIBLE_DEVICES": "",  # With a GPU in sight, autoload would stand aside.
        }
        result = subprocess.run(
            [*program.split(), "-c", script],
            cwd=cwd or self.project,
            env=env,
            capture_output=True,
            text=True,
            timeout=1800,
            check=False,
        )
        assert result.returncode == 0, f"{script}\n{result.stdout}\n{result.stderr}"
        return result.stdout

    def objects(self):
        build = self.project / "build" / "dev"
        return {(str(o.relative_to(build)), o.stat().st_mtime_ns) for o in build.rglob("*.o")}

    def install_and_port(self):
        (install,) = self.commands("Install")
        self.run(install)
        (example,) = self.commands("Install", "python")
        # From above, where the project's folder could be mistaken for the package.
        assert self.run(example, "python", self.home) == "tensor([2., 2.], device='acme:0')\n"

        before = self.objects()
        report = self.run(self.commands("The driver")[0])
        assert re.search(r"test/test_training\.py \.+ ", report), report
        compiled = {path for path, _ in self.objects() - before}
        assert any("my_driver" in path for path in compiled)
        assert [path for path in compiled if "third_party" not in path] == []


def test_the_minimal_kit_trains_on_a_copy_of_its_driver(tmp_path):
    Vendor(tmp_path, []).install_and_port()


@pytest.mark.full
def test_a_kit_with_chosen_parts_passes_their_tests(tmp_path):
    vendor = Vendor(tmp_path, ["autocast,distributed"])
    vendor.install_and_port()
    parts = vendor.run("from acme._build import PARTS; print(*sorted(PARTS))", "python")
    assert parts == "autocast compat distributed testing\n"


@pytest.mark.full
def test_a_copy_of_the_minimal_driver_passes_the_drivers_tests(tmp_path):
    vendor = Vendor(tmp_path, ["driver_tests"])
    if CATCH2.exists():  # `make test` has put it there, which saves a download.
        shutil.copytree(CATCH2, vendor.project / "build" / "catch2")
    port, test = vendor.commands("The driver")
    vendor.run(port.splitlines()[0])
    assert "All tests passed" in vendor.run(test)

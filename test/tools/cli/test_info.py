import re
from pathlib import Path

import pytest
import torch
from openreg_tools.cli import info

import openreg

SCRIPT = """
import sys
sys.argv = ["openreg", "info"]
from openreg_tools.cli import main
main()
"""


@pytest.fixture
def report(run_python, install_backend):
    """The exit status, and each row by its name, where autoload is installed and sees no GPU."""
    install_backend()

    def report(prologue="", script=SCRIPT, **env):
        result = run_python(prologue + script, {"CUDA_VISIBLE_DEVICES": "", **env}, check=False)
        assert result.stderr == ""
        rows = re.findall(r"^  (.+?)  +(.+)$", result.stdout, re.MULTILINE)
        return result.returncode, dict(rows)

    return report


def test_versions_devices_and_settings(report):
    status, rows = report(
        script="import runpy, sys; sys.argv[1:] = ['info']; runpy.run_module('openreg')",
        OPENREG_DEVICE_COUNT="3",
        OPENREG_MEMORY="64MiB",
        OPENREG_MEMORI="1",
    )
    assert status == 0
    assert (rows["openreg"], rows["torch"]) == (openreg.__version__, torch.__version__)
    assert (rows["autoload"], rows["backend"]) == (
        "dormant until a program names the device",
        "works",
    )
    assert rows["openreg:2"] == "openreg simulator, 64 MiB"
    assert rows["OPENREG_MEMORY"] == "'64MiB'"
    assert rows["OPENREG_FALLBACK"] == "allow (default)"
    assert rows["OPENREG_MEMORI"] == "'1' (not a setting)"


def test_it_says_why_autoload_stood_aside_and_which_setting_is_bad(report, install_backend):
    install_backend("vendor", "os:getpid")
    status, rows = report(OPENREG_MEMORY="x")
    assert status == 1
    assert rows["autoload"] == "stood aside, because the backend 'vendor' is installed"
    assert re.match("no device can be used.*OPENREG_MEMORY", rows["backend"])


def test_it_says_why_the_backend_cannot_load(report):
    other_torch = "import sys, types\n"
    other_torch += "sys.modules['openreg._build'] = types.SimpleNamespace(TORCH_VERSION='2.0.1')\n"
    status, rows = report(other_torch, OPENREG_AUTOLOAD="1")
    assert status == 1
    assert rows["built for torch"] == "2.0.1"
    assert rows["autoload"].startswith("failed. openreg was built against torch 2.0.1")
    assert rows["backend"].startswith("openreg cannot be imported. openreg was built against")


def test_it_works_without_torch(report):
    status, rows = report("import sys; sys.modules['torch'] = None\n")
    assert status == 1
    assert rows["backend"].startswith("torch cannot be imported")
    assert rows["autoload"] == "did not run, because torch cannot be imported"


def test_it_lists_every_setting_that_the_library_reads():
    root = Path(__file__).parents[3]
    patterns = "csrc/**/*.cpp", "third_party/**/*.cpp", "openreg/**/*.py"
    source = "".join(path.read_text() for each in patterns for path in root.glob(each))
    assert set(info.DEFAULTS) == set(re.findall(r'"(OPENREG_[A-Z_]+)"', source))

"""A build with every optional part off but `testing`, which the tests themselves use."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.full

ROOT = Path(__file__).parents[2]
FOLDERS = ("csrc", "openreg", "test", "third_party", "tools")
FILES = ("CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml", "setup.py")

REFUSALS = """
import os, pytest, torch
from openreg import _C
for name, value, part in [
    ("OPENREG_SANITIZE", "1", "sanitizer"), ("OPENREG_EXECUTOR", "daemon", "daemon")
]:
    os.environ[name] = value
    with pytest.raises(RuntimeError, match=f"{name}=.* has no {part}"):
        _C.init()
    del os.environ[name]
os.environ.update(OPENREG_SANITIZE="0", OPENREG_EXECUTOR="inline")
_C.init()
"""

# Joins the copy's suite. An editable install would supply any module that the copy lacks.
ORIGIN_TEST = """
from pathlib import Path

from openreg import _C, _build

def test_the_copy_is_what_runs(run_python):
    assert _build.PARTS == ("testing",)
    in_a_child = run_python("from openreg import _C; print(_C.__file__)").stdout.strip()
    for file in (_build.__file__, _C.__file__, in_a_child):
        assert Path(file).parent == Path(__file__).parents[1] / "openreg"
"""


@pytest.fixture(scope="module")
def copy(python, tmp_path_factory):
    """A copy of the sources, built in place."""
    folder = tmp_path_factory.mktemp("core")
    built = shutil.ignore_patterns("*.so", "*.so.*", "_build.py", "__pycache__", "*.egg-info")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, folder / name, ignore=built)
    for name in FILES:
        shutil.copy(ROOT / name, folder)
    env = {
        "CMAKE_ARGS": "-DOPENREG_WITH_ALL=OFF -DOPENREG_WITH_TESTING=ON",
        "CCACHE_BASEDIR": str(folder),
        "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
    }
    python("setup.py", "--quiet", "build_ext", "--inplace", cwd=folder, env=env, timeout=1800)
    return folder


@pytest.fixture
def in_copy(python, copy):
    env = {"PYTHONPATH": f"{copy}:{copy / 'tools'}"}
    return lambda *arguments, **options: python(*arguments, cwd=copy, env=env, **options)


def test_a_setting_for_a_missing_part_is_refused(in_copy):
    in_copy("-c", REFUSALS)


def test_the_core_passes_its_tests(in_copy, copy):
    (copy / "test" / "test_origin.py").write_text(ORIGIN_TEST)
    # A test that launches a fallback on a held stream hangs. The traceback says which.
    in_copy(
        "-m",
        "pytest",
        "-q",
        "-o",
        "faulthandler_timeout=300",
        "--junitxml=report.xml",
        timeout=1800,
    )
    cases = ElementTree.parse(copy / "report.xml").iter("testcase")
    passed = [case.get("name") for case in cases if case.find("skipped") is None]
    assert "test_the_copy_is_what_runs" in passed
    assert len(passed) > 700

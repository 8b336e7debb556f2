"""A build from which parts have been deleted, as docs/architecture.md describes."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

PROGRAM = """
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


@pytest.mark.full
def test_a_setting_for_a_missing_part_is_refused(python, tmp_path):
    without = shutil.ignore_patterns("sanitizer", "Checks.cpp", "daemon", "Daemon.cpp")
    for folder in ("cmake", "codegen", "csrc", "third_party"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=without)
    for file in ("CMakeLists.txt", "setup.py"):
        shutil.copy(ROOT / file, tmp_path)
    (tmp_path / "openreg").mkdir()
    (tmp_path / "openreg/__init__.py").touch()
    (tmp_path / "setup.cfg").write_text("[options]\npackages = openreg\n")
    env = {"CCACHE_BASEDIR": str(tmp_path), "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    python("setup.py", "--quiet", "build_ext", "--inplace", cwd=tmp_path, env=env, timeout=1800)
    python("-c", PROGRAM, cwd=tmp_path, env=env)

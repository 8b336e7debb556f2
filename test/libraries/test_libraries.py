"""Runs the `cases_*.py` files, each in a process of its own, started as the manual says.

The libraries remember which devices they found, and some cases need small devices.
"""

import importlib.metadata
import importlib.util
from pathlib import Path

import pytest
from packaging.version import Version

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["accelerate", "lightning", "transformers"])),
    reason="needs the libraries of the `test` extra",
)


@pytest.fixture
def run(python):
    def run(options, cases, **env):
        command = ["-m", "openreg", "run", *options, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        env |= {"USE_HUB_KERNELS": "0", "HF_HUB_OFFLINE": "1"}
        python(*command, *map(Path(__file__).with_name, cases), env=env, timeout=600)

    return run


def test_hugging_face_on_two_small_devices(run, request):
    is_old = Version(importlib.metadata.version("accelerate")) < Version("1.16")
    request.applymarker(pytest.mark.xfail(is_old, reason="its list of devices is fixed"))
    run(
        ["--sanitize", "--devices", "2", "--memory", "24MiB"],
        ["cases_transformers.py", "cases_accelerate.py"],
        ACCELERATE_TORCH_DEVICE="openreg",
    )


def test_hugging_face_and_lightning_in_cuda_mode(run):
    run(
        ["--sanitize", "--as-cuda", "--devices", "1"],
        ["cases_transformers.py", "cases_lightning.py"],
    )

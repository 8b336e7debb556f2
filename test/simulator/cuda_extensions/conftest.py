import os
from pathlib import Path

import pytest

import openreg


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """All workers share it, so that each thing is compiled once."""
    folder = tmp_path_factory.getbasetemp()
    return (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "cuda_cache"


@pytest.fixture
def cuda_mode(cache, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    monkeypatch.delenv("TORCH_EXTENSIONS_DIR", raising=False)
    with openreg.as_cuda():
        yield


@pytest.fixture
def nvcc(cuda_mode):
    from openreg._simulator.cuda_extensions import toolkit

    if toolkit.find_nvcc() is None:
        pytest.skip("nvcc is not installed")


@pytest.fixture
def host_library(nvcc):
    """The path of host.cu's library, which is loaded."""
    from torch.utils.cpp_extension import load

    return load("host", [str(Path(__file__).with_name("host.cu"))], is_python_module=False)

"""How extensions are built, and kept apart from real builds. No source here has torch's headers."""

import ctypes
import sys
from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension

from openreg._simulator.cuda_extensions import nvcc as wrapper
from openreg._simulator.cuda_extensions import toolkit

STORE = """
#include <cuda_runtime.h>
__global__ void store(int* to) {
#ifdef __CUDA_ARCH__
  *to = __CUDA_ARCH__;
#endif
}
extern "C" void run(int* to) { store<<<1, 1>>>(to); }
"""
SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CUDAExtension

flags = {"nvcc": ["-O3", "-gencode", "arch=compute_70,code=sm_70", "--threads", "4"]}
modules = [CUDAExtension("store", ["store.cu"], extra_compile_args=flags)] if CUDA_HOME else []
setup(name="store", ext_modules=modules, cmdclass={"build_ext": BuildExtension})
"""


def load_inline(name, source, **options):
    return cpp_extension.load_inline(
        name, "", source, no_implicit_headers=True, is_python_module=False, **options
    )


@pytest.fixture
def package(tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/store.cu").write_text(STORE)
    (tmp_path / "package/setup.py").write_text(SETUP)
    return tmp_path / "package"


@pytest.fixture
def without_nvcc(cuda_mode, monkeypatch):
    monkeypatch.setattr(toolkit, "find_nvcc", lambda: None)


def test_pip_builds_a_package_that_loads_only_under_openreg(nvcc, package, python, tmp_path):
    install = ["install", "--no-build-isolation", "--no-index", "--target", tmp_path / "site"]
    python("-m", "openreg", "run", "--as-cuda", "-m", "pip", *install, package)
    (library,) = (tmp_path / "site").glob("store*.so")

    stored = torch.zeros(1, dtype=torch.int32, device="cuda")
    ctypes.CDLL(str(library)).run(ctypes.c_void_p(stored.data_ptr()))
    assert stored.item() == 800  # The card's architecture, whatever the package asks for.

    outside = python("-c", f"import torch; torch.ops.load_library({str(library)!r})", check=False)
    assert "This extension was built for openreg's simulated GPU" in outside.stderr


def test_pip_has_no_wheel_cache_in_cuda_mode(python, monkeypatch):
    monkeypatch.delenv("PIP_NO_CACHE_DIR", raising=False)
    result = python("-m", "openreg", "run", "--as-cuda", "-m", "pip", "cache", "dir", check=False)
    assert "cache is disabled" in result.stderr


def test_load_inline_builds_outside_torchs_cache(nvcc, cache):
    library = load_inline("store_inline", STORE)
    assert Path(library).is_relative_to(cache / "openreg")
    stored = torch.zeros(1, dtype=torch.int32, device="cuda")
    ctypes.CDLL(library).run(ctypes.c_void_p(stored.data_ptr()))
    assert stored.item() == 800


def test_a_chosen_cache_has_a_folder_for_openreg(cuda_mode, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    folder = cpp_extension._get_build_directory("name", False)
    assert Path(folder) == tmp_path / "openreg_sm_80" / "name"


def test_nvccs_errors_reach_the_user(nvcc):
    with pytest.raises(RuntimeError, match='identifier "missing" is undefined'):
        load_inline("broken", "__global__ void f() { missing(); }")


def test_without_nvcc_the_error_names_the_command(without_nvcc):
    command = r"pip install 'cuda-toolkit\[cccl,nvcc\]'"
    with pytest.raises(OSError, match=command):
        load_inline("unbuilt", STORE)
    with pytest.raises(OSError, match=command):
        cpp_extension.CUDAExtension("unbuilt", ["store.cu"])


def test_without_nvcc_only_a_setup_script_sees_a_cuda_home(without_nvcc, monkeypatch):
    from openreg._simulator.cuda_extensions.building import _cuda_home

    assert _cuda_home() is None
    monkeypatch.setattr(sys, "argv", ["setup.py"])
    assert toolkit.INSTALL_COMMAND in _cuda_home()


def test_an_extension_for_the_cpu_needs_no_nvcc_and_has_torchs_own_headers(without_nvcc):
    folders = cpp_extension.CppExtension("plain", ["plain.cpp"]).include_dirs
    assert all(Path(each).is_relative_to(Path(torch.__file__).parent) for each in folders)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("-arch=sm_90a -c a.cu", "-c a.cu"),
        ("--generate-code arch=compute_70,code=sm_70 -DX=1", "-DX=1"),
        ("-O3 -G -rdc=true --use_fast_math", "--use_fast_math"),
        ("-Xptxas -O3 -dc a.cu", "-Xptxas -O3 -c a.cu"),
        ("-Xcompiler -O2 -Xfatbin -compress-all -o -O1", "-Xcompiler -O2 -o -O1"),
    ],
)
def test_only_the_options_about_machine_code_are_dropped(given, kept):
    command = wrapper.command("nvcc", "80", "include", given.split())
    assert command[1 : command.index("-gencode=arch=compute_80,code=compute_80")] == kept.split()

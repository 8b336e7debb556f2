"""`OPENREG_AUTOLOAD=1` and `0`. test_dormant.py has the default.

A child finds packages beside its script, so each test installs what it needs there.
"""

import textwrap

import pytest
import torch

REPORT = "print(torch._C._get_privateuse1_backend_name())"
OTHER_TORCH = """
import sys, types
sys.modules["openreg._build"] = types.SimpleNamespace(TORCH_VERSION="2.0.1", PARTS=())
"""


@pytest.fixture
def run(run_python, install_backend):
    """Runs its arguments as one script, where autoload is installed and sees no GPU."""
    install_backend()

    def run(*parts, **env):
        code = "\n".join(textwrap.dedent(part) for part in parts)
        return run_python(code, {"CUDA_VISIBLE_DEVICES": "", "OPENREG_AUTOLOAD": "1", **env})

    return run


@pytest.mark.parametrize("setting", ["1", ""])
@pytest.mark.parametrize("imports", ["torch", "openreg, torch", "torch, openreg"])
def test_any_order_of_imports_loads_it_quietly(run, imports, setting):
    use = "print(torch.ones(1, device='openreg'))"
    result = run(f"import {imports}", use, OPENREG_AUTOLOAD=setting)
    assert (result.stdout, result.stderr) == ("tensor([1.], device='openreg:0')\n", "")


def test_a_module_that_it_changes_may_be_what_imports_torch(run):
    pytest.importorskip("safetensors")
    result = run("""
        from safetensors.torch import load_file, save_file
        import torch
        save_file({"x": torch.ones(1)}, "file")
        print(load_file("file", device="openreg:1")["x"])
        """)
    assert (result.stdout, result.stderr) == ("tensor([1.], device='openreg:1')\n", "")


def test_loading_starts_no_thread_and_maps_no_device_memory(run):
    run(
        """
        import os, pathlib, torch
        from openreg_tools.autoload import autoload

        def has_device_memory():
            return "memfd:openreg" in pathlib.Path("/proc/self/maps").read_text()

        threads = os.listdir("/proc/self/task")
        autoload()
        assert os.listdir("/proc/self/task") == threads
        assert not has_device_memory()
        torch.openreg.init()
        assert has_device_memory()
        """,
        TORCH_DEVICE_BACKEND_AUTOLOAD="0",
    )


def test_the_entry_points_import_neither_torch_nor_openreg(run):
    run("""
        import sys, openreg_tools.autoload
        assert not {"torch", "openreg"} & set(sys.modules)
        """)


def test_when_switched_off_it_waits_for_an_explicit_import(run):
    named = "assert not hasattr(torch, 'openreg')"
    result = run("import torch", named, REPORT, "import openreg", REPORT, OPENREG_AUTOLOAD=" 0 ")
    assert (result.stdout.split(), result.stderr) == (["privateuseone", "openreg"], "")


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs a CUDA build of torch")
@pytest.mark.parametrize(("visible", "expected"), [("0", "privateuseone"), ("", "openreg")])
def test_it_stands_aside_for_a_visible_gpu(run, visible, expected):
    result = run(
        """
        from openreg_tools import loader
        loader._GPU_DEVICE_FILES = (__file__,)
        import torch
        assert not torch.cuda.is_initialized()
        """,
        REPORT,
        CUDA_VISIBLE_DEVICES=visible,
    )
    assert (result.stdout.strip(), result.stderr) == (expected, "")


def test_it_stands_aside_for_a_backend_that_loads_later(run, install_backend, tmp_path):
    later = tmp_path / "later"
    later.mkdir()
    install_backend("vendor", "vendor:load", later)
    (later / "vendor.py").write_text(
        "import torch\ndef load(): torch.utils.rename_privateuse1_backend('npu')"
    )
    result = run(
        """
        import sys, pytest
        sys.path.append("later")
        import torch
        with pytest.raises(ImportError, match="'npu' has taken it"):
            import openreg
        """,
        REPORT,
    )
    assert (result.stdout, result.stderr) == ("npu\n", "")


def test_it_stands_aside_with_one_warning_for_another_torch(run):
    result = run(
        OTHER_TORCH,
        """
        import pytest, torch
        with pytest.raises(ImportError, match="built against torch 2.0.1, but torch .* rebuild"):
            import openreg
        assert "openreg._C" not in sys.modules
        """,
        REPORT,
    )
    assert result.stdout == "privateuseone\n"
    assert result.stderr.count("openreg was built against torch 2.0.1") == 1


def test_another_build_of_the_same_release_is_accepted(run):
    release = torch.__version__.partition("+")[0]
    if "+git" in torch.__version__:
        pytest.skip("needs a released torch")
    result = run(OTHER_TORCH.replace("2.0.1", f"{release}+rocm7"), "import torch", REPORT)
    assert result.stdout == "openreg\n"


def test_a_library_that_cannot_load_spares_torch_even_when_warnings_are_errors(run):
    result = run(
        "import sys; sys.modules['openreg._C'] = None",
        "import torch",
        REPORT,
        PYTHONWARNINGS="error:openreg",
    )
    assert result.stdout == "privateuseone\n"

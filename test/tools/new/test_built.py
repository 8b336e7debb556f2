"""The generated backend, on the driver that it comes with and on one that has no window."""

import re
import shutil
import signal

import pytest

pytestmark = pytest.mark.full

WHICH = "import torch; print(torch._C._get_privateuse1_backend_name())"


@pytest.fixture(params=["acme", "acme_without_window"])
def backend(request):
    return request.getfixturevalue(request.param)


def test_it_passes_its_own_tests(backend):
    backend.run("-m", "pytest", "--quiet", "--maxfail=20")


def test_it_passes_the_quick_check_without_a_window(acme_without_window):
    acme_without_window.openreg("check", "--device", "acme", "--quick")


def test_the_fallback_copies_by_default(backend):
    backend.run(
        "-c",
        "import torch\n"
        "library = torch.library.Library('spy', 'DEF')\n"
        "library.define('write(Tensor x) -> ()')\n"
        "library.impl('write', lambda x: (x.zero_(), None)[1], 'CPU')\n"
        "x = torch.ones(2, device='acme')\n"
        "torch.ops.spy.write(x)\n"
        "assert x.tolist() == [1, 1], 'An undeclared write reached the device'\n",
    )


def test_the_readme_says_how_to_get_the_fallback_report(acme):
    assert "`_ACME_FALLBACK_REPORT=1 python" in (acme.project / "README.md").read_text()
    program = "import torch; torch.ones(2, device='acme').erfinv()"
    report = acme.run("-c", program, _ACME_FALLBACK_REPORT="1").stderr
    assert "structured:\n  - erfinv.out" in report


def rebuilt_copy(acme, folder, op_list=None, **env):
    backend = type(acme)(folder / "acme")
    shutil.copytree(acme.project, backend.project, ignore=shutil.ignore_patterns("build"))
    if op_list:
        path = backend.project / op_list
        path.write_text(re.sub(r"(?m)^ *- .*\n", "", path.read_text()))
    build = ("setup.py", "--quiet", "build_ext", "--inplace")
    backend.run(*build, CCACHE_BASEDIR=str(backend.project), **env)
    backend.run("-m", "pytest", "--quiet", "test/test_training.py")
    return backend


def test_the_readmes_step_that_turns_the_host_kernels_off(acme, tmp_path):
    (options,) = re.findall(r"`CMAKE_ARGS=(.+?)`", (acme.project / "README.md").read_text())
    rebuilt_copy(acme, tmp_path, CMAKE_ARGS=options).run(
        "-c",
        "import torch, acme\n"
        "torch.nn.LayerNorm(8).to('acme')(torch.ones(8, device='acme') + 1).abs()\n"
        "fell_back = {'aten::add.Tensor', 'aten::abs.out', 'aten::native_layer_norm'}\n"
        "assert fell_back <= set(acme.fallback_counts()), acme.fallback_counts()\n",
    )


def test_the_readmes_step_that_takes_kernels_off_the_list(acme, tmp_path):
    readme = (acme.project / "README.md").read_text()
    (op_list,) = re.findall(r"remove their lines from\s`(.+?)`", readme)
    rebuilt_copy(acme, tmp_path, op_list).run(
        "-c",
        "import torch, acme\n"
        "torch.ops.acme.custom_abs(torch.ones(8, device='acme') + 1)\n"
        "fell_back = {'aten::add.Tensor', 'aten::abs.out'}\n"
        "assert fell_back <= set(acme.fallback_counts()), acme.fallback_counts()\n",
    )


def test_the_minimal_drivers_memory_has_one_address_which_faults(acme_without_window):
    result = acme_without_window.run(
        "-c",
        "import ctypes, pathlib, resource, torch\n"
        "from acme._testing import hold\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "x = torch.ones(4, device='acme') + 1\n"
        "print(x.tolist())\n"
        "with hold(torch.acme.Stream()):\n"
        "    maps = pathlib.Path('/proc/self/maps').read_text().splitlines()\n"
        "    print({line.split()[1] for line in maps if 'memfd:acme' in line}, flush=True)\n"
        "    ctypes.string_at(x.data_ptr(), 4)\n",
        check=False,
    )
    assert result.stdout.splitlines() == ["[2.0, 2.0, 2.0, 2.0]", "{'---s'}"]
    assert result.returncode == -signal.SIGSEGV


def test_beside_openreg_it_loads_unless_it_is_switched_off(acme):
    assert acme.run("-W", "error", "-c", WHICH).stdout == "acme\n"
    assert acme.run("-c", WHICH, ACME_AUTOLOAD="0").stdout == "privateuseone\n"
    assert acme.run("-c", f"import openreg; {WHICH}", ACME_AUTOLOAD="0").stdout == "openreg\n"


def test_openreg_new_still_works_once_it_is_installed(acme, tmp_path):
    acme.openreg("new", "acme", tmp_path)
    assert (tmp_path / "setup.py").read_text() == (acme.project / "setup.py").read_text()

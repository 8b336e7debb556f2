"""A kernel that a library registers for CUDA runs, or the run says that it did not."""

import ctypes
import subprocess
import sysconfig
from pathlib import Path

import pytest
import torch
from torch.library import Library

import openreg
from openreg._simulator.cuda_mode.kernels import take_substitutions


@pytest.fixture
def library():
    take_substitutions()
    with torch.library._scoped_library("routed", "FRAGMENT") as library:
        library.define("f(Tensor x) -> Tensor")
        yield library


def call(device="cuda"):
    return torch.ops.routed.f(torch.zeros(1, device=device)).item()


@pytest.mark.parametrize("other", ["CPU", "CompositeExplicitAutograd", "CompositeImplicitAutograd"])
def test_it_is_preferred_to_any_other_kernel_but_only_in_the_mode(library, other):
    library.impl("f", lambda x: x + 1, other)
    with openreg.as_cuda():
        library.impl("f", lambda x: x + 2, "CUDA")
        assert (call(), call("cpu")) == (2, 1)
    assert call("openreg") == 1
    with openreg.as_cuda():  # It was registered before this one began.
        assert call() == 2
    assert take_substitutions() == {}


def test_a_custom_operators_cuda_kernel_is_differentiated(cuda_mode):
    @torch.library.custom_op("routed::double", mutates_args=(), device_types="cuda")
    def double(x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda
        return x * 2

    double.register_autograd(lambda ctx, grad: double(grad))
    x = torch.ones(1, device="cuda", requires_grad=True)
    assert torch.autograd.grad(double(x), x)[0].item() == 2


def test_a_kernel_for_autograd_on_cuda_runs(cuda_mode, library):
    library.impl("f", lambda x: x * 2, "CUDA")
    library.impl("f", lambda x: x * 3, "AutogradCUDA")
    x = torch.ones(1, device="cuda", requires_grad=True)
    assert torch.autograd.grad(torch.ops.routed.f(x), x)[0].item() == 3


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_an_override_of_aten_lasts_as_long_as_its_library_and_may_call_the_original(cuda_mode):
    x = torch.zeros(1, device="cuda")
    original = torch.library.get_kernel("aten::cos", "CUDA")
    override = Library("aten", "IMPL", "CUDA")
    override.impl(
        torch.ops.aten.cos.default,
        lambda keys, x: original.call_boxed(keys, x) + 41,
        with_keyset=True,
    )
    assert x.cos().item() == 42
    del override
    assert x.cos().item() == 1


def test_an_override_that_comes_before_the_devices_start_stays_in_front(run_as_cuda):
    code = """
        library = torch.library.Library("aten", "IMPL")
        library.impl("native_dropout", lambda x, p, train: (x + 41, x > 0), "CUDA")
        assert torch.native_dropout(torch.ones(1, device="cuda"), 0.5, True)[0].item() == 42
    """
    run_as_cuda(code, env={"OPENREG_GPU": "a100"})


def address_of(x):
    return ctypes.c_void_p(x.data_ptr())


class Wrapper:
    def __init__(self):
        self.library = ctypes.CDLL(None)


WRAPPER = Wrapper()


@pytest.mark.parametrize("kernel", [lambda x: address_of(x).value, lambda x: WRAPPER.launch(x)])  # noqa: PLW0108
def test_one_that_calls_a_prebuilt_library_gives_way_and_is_listed(cuda_mode, library, kernel):
    library.impl("f", lambda x: x + 1, "CompositeExplicitAutograd")
    torch.library.register_kernel("routed::f", "cuda", kernel, lib=library)
    assert call() == 1
    assert "prebuilt library" in take_substitutions()["routed::f"]


@pytest.mark.parametrize("other", ["CPU", "CompositeExplicitAutograd", "CompositeImplicitAutograd"])
def test_the_kernel_that_stands_in_takes_no_temporaries_from_the_device(cuda_mode, library, other):
    library.impl("f", lambda x: x.repeat(64, 1).sum(0), other)
    library.impl("f", address_of, "CUDA")
    x = torch.ones(1024, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = torch.ops.routed.f(x)
    assert torch.cuda.max_memory_allocated() - before == result.nbytes
    assert torch.equal(result, x * 64)


# It gives CUDA kernels to three operators, through torch's C interface. One is never defined.
COMPILED = """
#include <Python.h>
int aoti_torch_library_init_impl(const char*, const char*, const char*, int, void**);
int aoti_torch_library_impl(void*, const char*, void (*)(void));

__attribute__((constructor)) static void add_kernels(void) {
  const char* operators[] = {"before", "after", "undefined"};
  void* library;
  aoti_torch_library_init_impl(NAME, "CUDA", "", 0, &library);
  for (int index = 0; index < 3; ++index) aoti_torch_library_impl(library, operators[index], abort);
}

static PyModuleDef module = {PyModuleDef_HEAD_INIT, NAME};
PyMODINIT_FUNC PyInit_imported(void) { return PyModule_Create(&module); }
"""


def test_nor_does_a_portable_kernel_beside_a_compiled_one(run_as_cuda, tmp_path):
    (tmp_path / "kernels.c").write_text(COMPILED)
    libraries = Path(torch.__file__).with_name("lib")
    for name in ("loaded", "imported"):
        command = ["cc", "-shared", "-fPIC", f'-DNAME="{name}"', "kernels.c", "-o", f"{name}.so"]
        command += [f"-I{sysconfig.get_path('include')}", f"-L{libraries}", "-ltorch_cpu"]
        subprocess.run(command, cwd=tmp_path, check=True)
    code = f"""
        import os, sys
        os.chdir({str(tmp_path)!r})
        sys.path.append(os.getcwd())
        x = torch.ones(1024, device="cuda")

        def portable(x):
            return x.repeat(64, 1).sum(0)

        def taken_by(operator):
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            result = operator(x)
            taken = torch.cuda.max_memory_allocated() - before
            assert result.is_cuda and torch.equal(result, x * 64)
            return taken

        for name, load in ("loaded.so", torch.ops.load_library), ("imported", __import__):
            operators = getattr(torch.ops, name.removesuffix(".so"))
            library = torch.library.Library(operators.name, "FRAGMENT")
            for each in ("before", "after"):
                library.define(each + "(Tensor x) -> Tensor")
            library.impl("before", portable, "CompositeExplicitAutograd")
            assert taken_by(operators.before) > 64 * x.nbytes  # It is the GPU's kernel so far.
            load(name)
            assert taken_by(operators.before) == x.nbytes
            library.impl("after", portable, "CompositeImplicitAutograd")
            assert taken_by(operators.after) == x.nbytes
    """
    assert "imported::after was not tested on CUDA" in run_as_cuda(code).stderr


def test_a_cpu_kernel_that_stands_in_is_named_at_exit_and_by_pytest(python, tmp_path):
    (tmp_path / "test_boxes.py").write_text(
        "import torch, torchvision\n"
        "def test_boxes():\n"
        "    torchvision.ops.nms(torch.ones(2, 4).cuda(), torch.ones(2).cuda(), 0.5)\n"
        "if __name__ == '__main__':\n"
        "    test_boxes()\n"
    )
    script = python("-m", "openreg", "run", "--as-cuda", "test_boxes.py", cwd=tmp_path)
    assert "torchvision::nms was not tested on CUDA" in script.stderr
    tests = python("-m", "pytest", "--openreg-as-cuda", "-n1", cwd=tmp_path)
    assert "CUDA kernels that were not tested" in tests.stdout
    assert "torchvision::nms: " in tests.stdout


def test_a_kernel_may_come_before_its_operator(cuda_mode, library):
    library.impl("later", lambda x: x + 2, "CUDA")
    library.define("later(Tensor x) -> Tensor")
    assert torch.ops.routed.later(torch.zeros(1, device="cuda")).item() == 2


@pytest.mark.skipif(not hasattr(torch.backends, "python_native"), reason="torch has no shortcuts")
def test_torchs_own_shortcuts_stay_out_when_they_are_registered_again(cuda_mode):
    with torch.backends.python_native.triton.disabled():
        pass
    outer = torch.bmm(torch.ones(8, 128, 1, device="cuda"), torch.ones(8, 1, 256, device="cuda"))
    assert outer.sum().item() == outer.numel()


def test_an_operator_with_no_derivative_follows_cudas_rule_only_in_the_mode():
    def set_to_one(x):
        x.detach().fill_(1)

    def run():
        leaf = torch.zeros(2, device="openreg", requires_grad=True)
        torch.ops.underived.set_to_one(leaf)
        return leaf.tolist()

    with torch.library._scoped_library("underived", "DEF") as library:
        library.define("set_to_one(Tensor(a!) x) -> ()")
        library.impl("set_to_one", set_to_one, "PrivateUse1")
        with openreg.as_cuda():
            assert run() == [1, 1]
        with pytest.raises(RuntimeError, match="a leaf Variable that requires grad"):
            run()

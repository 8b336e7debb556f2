"""Inductor's C++ wrapper, and the packages that AOTInductor makes with it.

Each model costs a long run of the C++ compiler, so the quick tests share one.
"""

import copy
import os
import subprocess
from pathlib import Path

import pytest
import torch
from torch import nn
from torch._inductor import aoti_compile_and_package, aoti_load_package
from torch.nn import functional
from torch.utils import cpp_extension

import openreg
from openreg._testing import hold, record_launches

pytestmark = pytest.mark.skipif(
    torch.__version__ < "2.16.0a0", reason="AOTInductor knew only torch's own devices"
)

PACKAGE = Path(openreg.__file__).parent


class Net(nn.Module):
    """Has compiled kernels, operators with a shim, and operators that the dispatcher runs."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(2, 4, 3, padding=1)
        self.linear = nn.Linear(8, 8)

    def forward(self, x):
        x = self.linear(self.convolution(x).relu())
        x = functional.scaled_dot_product_attention(x, x, x)
        return (x @ x.mT).sort().values.cumsum(-1) * x.shape[0]


def make_package(model, inputs, folder, **options):
    on_device = copy.deepcopy(model).to("openreg")
    program = torch.export.export(on_device, tuple(x.to("openreg") for x in inputs), **options)
    return aoti_compile_and_package(program, package_path=str(folder / "model.pt2"))


@pytest.fixture(scope="module")
def packaged(tmp_path_factory):
    torch.manual_seed(0)
    model, x = Net().eval().requires_grad_(False), torch.randn(3, 2, 8, 8)
    batch = ({0: torch.export.Dim.DYNAMIC},)
    path = make_package(model, (x,), tmp_path_factory.mktemp("package"), dynamic_shapes=batch)
    return model, path


def test_a_package_gives_the_cpus_results_in_stream_order_on_any_device(packaged):
    model, path = packaged
    for index, batch in [(0, 3), (1, 5)]:
        x = torch.randn(batch, 2, 8, 8)
        loaded, moved = aoti_load_package(path, device_index=index), x.to(f"openreg:{index}")
        stream = torch.openreg.Stream(index)
        with stream, record_launches() as launches:
            result = loaded(moved)
        assert any(each.op.startswith("cpp_fused") for each in launches)
        assert {each.stream for each in launches} == {stream}
        assert result.device == moved.device
        torch.testing.assert_close(result.cpu(), model(x))

    with torch.profiler.profile() as profile:
        loaded(moved)
    assert any(event.name.startswith("cpp_fused") for event in profile.events())

    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        loaded(x)


def test_the_cpp_wrapper_trains_and_does_not_wait():
    def step(x, w, rows):
        y = functional.dropout((x @ w).sin(), 0.0).index_add(0, rows, x)
        return y.scatter(0, rows[:, None].expand(-1, 8), 2.0).softmax(-1).square().sum()

    torch.manual_seed(0)
    inputs = (torch.randn(8, 8), torch.randn(8, 8), torch.tensor([1, 1, 0, 3, 3, 3, 0, 1]))
    compiled = torch.compile(step, fullgraph=True, options={"cpp_wrapper": True})

    def run(function, device):
        x, w, rows = (each.to(device, copy=True) for each in inputs)
        loss = function(x.requires_grad_(), w.requires_grad_(), rows)
        return [each.cpu() for each in (loss, *torch.autograd.grad(loss, (x, w)))]

    torch.testing.assert_close(run(compiled, "openreg"), run(step, "cpu"))

    chain = torch.compile(lambda x: x.sin() + 1, options={"cpp_wrapper": True})
    x, stream = inputs[0].to("openreg"), torch.openreg.current_stream()
    chain(x)
    with hold(stream):
        result = chain(x)
        assert not stream.query()
    torch.testing.assert_close(result.cpu(), inputs[0].sin() + 1)


class Shimmed(nn.Module):
    """Uses the shims that `Net` does not."""

    def forward(self, x, small, rows):
        index = rows[:, None].expand(-1, 32)
        return (
            torch.baddbmm(x[None], x[None], x[None], beta=0.5, alpha=2),
            x @ x,
            torch._int_mm(small, small),
            torch._weight_int8pack_mm(x, small, x[0]),
            x.scatter_reduce(0, index, x, "amax"),
            x.scatter_reduce(0, index, x, "prod", include_self=False),
            torch.rand_like(x).lt(1),
            x.clone().bernoulli_(1.0),
            x.clone().bernoulli_(torch.ones_like(x)),
            x.index_put((rows,), x, accumulate=True),
            x[x.sum(1) > 0],
            x.cpu().cos(),
        )


def test_each_kind_of_call_in_a_package(tmp_path):
    torch.manual_seed(0)
    small = torch.randint(-5, 5, (32, 32), dtype=torch.int8)
    inputs = (torch.randn(32, 32), small, torch.randint(32, (32,)))
    loaded = aoti_load_package(make_package(Shimmed(), inputs, tmp_path))
    results = loaded(*(each.to("openreg") for each in inputs))
    torch.testing.assert_close(results, Shimmed()(*inputs), check_device=False)


def test_a_cpp_program_runs_a_package_without_python(packaged, tmp_path):
    model, path = packaged
    source = Path(__file__).with_name("RunPackage.cpp")
    folders = [*cpp_extension.library_paths(), PACKAGE / "lib"]
    command = [
        *(os.environ.get("CXX", "c++"), "-std=c++20", source, "-o", tmp_path / "run"),
        *(f"-I{each}" for each in [*cpp_extension.include_paths(), PACKAGE / "include"]),
        *(flag for each in folders for flag in (f"-L{each}", f"-Wl,-rpath,{each}")),
        *("-Wl,--no-as-needed", "-lopenreg_backend", "-ltorch", "-ltorch_cpu", "-lc10"),
    ]
    subprocess.run(command, check=True)
    output = subprocess.check_output([tmp_path / "run", path], text=True)
    expected = model(torch.ones(2, 2, 8, 8)).sum().item()
    assert float(output) == pytest.approx(expected, rel=1e-5)

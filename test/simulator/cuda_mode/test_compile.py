import pytest
import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import openreg
from openreg._testing import record_launches


def gpu_code(x):
    shift = torch.tensor([1.0, 2, 3, 4, 5, 6, 7, 8, 9], device="cuda") + torch.ones(9).cuda()
    ramp = torch.arange(9, device=x.device) + torch.ones(9).to("cuda:0")
    is_gpu = x.is_cuda and x.device.type == "cuda" and x.device == shift.device
    with torch.autocast("cuda", torch.bfloat16):
        product = x[None] @ x[:, None]
    return (x * shift + ramp).sin() * (2 if is_gpu else 3), product


@pytest.mark.needs("inductor", "autocast")
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_code_that_says_cuda_is_compiled(backend):
    with openreg.as_cuda():
        x = torch.linspace(0, 1, 9, device="cuda", requires_grad=True)
        with record_launches() as launches:
            results = torch.compile(gpu_code, backend=backend, fullgraph=True)(x)
            gradient = torch.autograd.grad(results[0].sum(), x)
        assert results[0].is_cuda
        assert results[1].dtype == torch.bfloat16
        torch.testing.assert_close(results, gpu_code(x))
        torch.testing.assert_close(gradient, torch.autograd.grad(gpu_code(x)[0].sum(), x))
    assert any(each.op.startswith("cpp_fused") for each in launches) == (backend == "inductor")


def test_a_method_can_be_traced():
    class Scaler:
        def apply(self, x):
            return x * 2

    with openreg.as_cuda():
        compiled = torch.compile(lambda x: Scaler().apply(x) + 1, backend="eager", fullgraph=True)
        assert compiled(torch.ones(1, device="cuda")).item() == 3


def test_compiled_code_follows_the_mode_in_and_out():
    @torch.compile(backend="eager", fullgraph=True)
    def scale(x):
        return x * (2 if x.is_cuda else 3) * (10 if torch.cuda.is_available() else 1)

    x = torch.ones(1, device="openreg")
    assert scale(x).item() == 3
    with openreg.as_cuda():
        assert scale(x).item() == 20
    assert scale(x).item() == 3


@pytest.mark.needs("inductor")
@pytest.mark.correct_program
def test_a_cuda_stream_inside_compiled_code():
    def on_side(x, side):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            y = x + 1
        torch.cuda.current_stream().wait_event(side.record_event())
        return y

    with openreg.as_cuda():
        x, side = torch.ones(8, device="cuda"), torch.cuda.Stream()
        with record_launches() as launches:
            result = torch.compile(on_side, fullgraph=True)(x, side)
        assert launches[-1].op.startswith("cpp_fused")
        assert launches[-1].stream.stream_id == side.stream_id
        assert result.tolist() == [2] * 8


@pytest.mark.needs("inductor")
def test_a_program_that_starts_in_the_mode(run_python):
    run_python(
        """
        import openreg, torch
        from openreg._testing import record_launches

        layer = torch.nn.Linear(4, 4).cuda()
        x = torch.ones(2, 4).cuda()
        compiled = torch.compile(lambda x: layer(x).sin(), mode="reduce-overhead", fullgraph=True)
        with record_launches() as launches:
            compiled(x).sum().backward()
        assert sum(each.op.startswith("cpp_fused") for each in launches) >= 2
        torch.testing.assert_close(layer.bias.grad, layer(x).cos().sum(0))
        assert torch.compile(lambda x: x + 1)(torch.ones(2)).tolist() == [2, 2]
        """,
        {"_OPENREG_AS_CUDA": "1", "TORCHINDUCTOR_FX_GRAPH_CACHE": "0"},
    )


class Placing(torch.nn.Linear):
    def forward(self, x):
        steps = torch.arange(4, device="cuda") + torch.ones(4, device=x.device)
        return super().forward(x.to("cuda")).sin() + steps


@pytest.mark.needs("inductor")
@pytest.mark.skipif(
    torch.__version__ < "2.16.0a0", reason="AOTInductor knew only torch's own devices"
)
def test_an_exported_model_is_packaged_and_run(tmp_path, cuda_mode):
    torch.manual_seed(0)
    model, x = Placing(8, 4).requires_grad_(False), torch.randn(3, 8)
    expected = (x @ model.weight.T + model.bias).sin() + torch.arange(1, 5)
    program = torch.export.export(model.cuda(), (x.cuda(),))
    path = torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "m.pt2"))
    result = torch._inductor.aoti_load_package(path)(x.cuda())
    assert result.device == torch.device("cuda", 0)
    torch.testing.assert_close(result.cpu(), expected)


class Branching(torch.nn.Module):
    def forward(self, x):
        return (x + 1 if x.is_cuda else x - 1) + torch.ones_like(x, device=x.device).half()


@pytest.mark.parametrize("strict", [False, True])
def test_export_takes_the_cuda_branch_and_names_only_cuda(strict, cuda_mode):
    x = torch.zeros(2, device="cuda")
    program = torch.export.export(Branching(), (x,), strict=strict)
    for each in (program, program.run_decompositions()):
        assert each.module()(x).tolist() == [2, 2]
        assert "openreg" not in str(each)


def test_a_fake_tensor_is_cudas_and_has_a_backward(cuda_mode):
    with FakeTensorMode():
        x = torch.ones(2, device="cuda:1", requires_grad=True)
        x.to(x.device).sum().backward()
        assert x.grad.is_cuda
    assert x.device == x.fake_device == x.grad.device == torch.device("cuda", 1)


def test_a_backend_sees_cuda_in_both_directions(cuda_mode):
    devices = set()

    def note_devices(graph, inputs):
        for node in graph.graph.nodes:
            devices.add(getattr(node.meta.get("val"), "device", None))
            devices.add(node.kwargs.get("device"))
        return make_boxed_func(graph)

    x = torch.ones(4, device="cuda", requires_grad=True)
    backend = aot_autograd(fw_compiler=note_devices)
    # The derivative of `gather` makes its zeros in C++.
    torch.compile(lambda x: x.cpu().cuda().gather(0, x.long()), backend=backend)(x).sum().backward()
    assert x.grad.tolist() == [0, 4, 0, 0]
    assert devices == {None, torch.device("cpu"), torch.device("cuda", 0)}


def test_traced_attention_takes_cudas_kernel(cuda_mode):
    attend = torch.nn.functional.scaled_dot_product_attention
    x = torch.ones(1, 2, 4, 8, device="cuda")
    for dtype, kernel in ((torch.half, "flash"), (torch.float, "efficient")):
        traced = make_fx(lambda x: attend(x, x, x), tracing_mode="symbolic")(x.to(dtype))
        assert f"_scaled_dot_product_{kernel}_attention.default" in traced.code


def test_opcheck_accepts_a_correct_operator_and_refuses_a_wrong_device(cuda_mode):
    @torch.library.custom_op("test_compile::increment", mutates_args=())
    def increment(x: torch.Tensor) -> torch.Tensor:
        return x + 1

    x = torch.zeros(2, device="cuda")
    increment.register_fake(torch.empty_like)
    torch.library.opcheck(increment, (x,))
    increment.register_fake(lambda x: torch.empty_like(x, device="cpu"))
    with pytest.raises(Exception, match=r"(?i)device"):
        torch.library.opcheck(increment, (x,), test_utils="test_faketensor")

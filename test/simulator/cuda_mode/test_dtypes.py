import itertools
import re

import pytest
import torch
from codegen import cuda_rules

import openreg

# Where OpInfo's answer is not a fact about CUDA's kernel for a dtype.
DEPENDS_ON_THE_GPU = {torch.bfloat16: {"addbmm", "bmm", "matmul", "__rmatmul__", "bilinear"}}
REFUSED = {op for row in cuda_rules.rows() if row.refuses for op in row.overloads()}
EXCLUDED = {
    "_scaled_mm": "the formats depend on the GPU, and on the pair of operands",
    "_scaled_mm_v2": "the same",
    "norm": "CUDA has the complex32 kernel; OpInfo leaves it out for its reference's sake",
    "sparse.mm.reduce": "CUDA has no kernel; OpInfo lists its dtypes, and skips its tests there",
}


@pytest.fixture(autouse=True, scope="module")
def cuda_mode():
    with openreg.as_cuda():
        yield


def test_an_integer_matmul_is_refused_on_the_device_only():
    x = torch.ones(2, 2, dtype=torch.long)
    assert (x @ x).sum() == 8
    with pytest.raises(NotImplementedError, match="mm_cuda\" not implemented for 'Long'"):
        x.cuda() @ x.cuda()
    with pytest.raises(NotImplementedError, match="addmm_cuda"):
        x.cuda().addmm_(x.cuda(), x.cuda())


def test_only_some_reductions_refuse_booleans():
    x, index = torch.ones(1, dtype=torch.bool).cuda(), torch.zeros(1, dtype=torch.long).cuda()
    assert x.scatter_reduce(0, index, x, "sum").item()
    with pytest.raises(NotImplementedError, match="Bool"):
        x.scatter_reduce(0, index, x, "amax")


def is_refused(op, dtype):
    """Whether any sample is. OpInfo lists a dtype only if every sample runs."""
    for sample in itertools.islice(op.sample_inputs("openreg", dtype), 12):
        try:
            op(sample.input, *sample.args, **sample.kwargs)
        except RuntimeError as error:
            if re.search("but CUDA does not|Only the CPU has|HalfTensor is not supp", str(error)):
                return True
    return False


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
def test_the_table_agrees_with_opinfo():
    with openreg._simulator.cuda_mode.suspended():  # OpInfo asks the GPU for its version on import.
        from torch.testing._internal.common_methods_invocations import op_db

    wrong = []
    for op in op_db:
        name = op.name.rpartition(".")[2]
        on_cpu, on_cuda = (set(op.supported_dtypes(device)) for device in ("cpu", "cuda"))
        if {name, op.full_name} & EXCLUDED.keys() or (on_cpu <= on_cuda and name not in REFUSED):
            continue
        for dtype in on_cpu:
            allowed = dtype in on_cuda or name in DEPENDS_ON_THE_GPU.get(dtype, ())
            if is_refused(op, dtype) == allowed:
                wrong.append((op.full_name, dtype, allowed))
    assert not wrong


@pytest.mark.needs("widening")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("kind", ["layer_norm", "embedding"])
def test_the_gradients_of_parameters_are_summed_in_float32(cuda_mode, kind, dtype):
    torch.manual_seed(0)
    layer = torch.nn.LayerNorm(64) if kind == "layer_norm" else torch.nn.Embedding(2, 64)
    x = torch.randn(5000, 64).to(dtype) if kind == "layer_norm" else torch.randint(2, (5000,))
    grad = (torch.rand(5000, 64) + 1).to(dtype)

    def gradient(device, dtype):
        layer.to(device, dtype)
        out = layer(x.to(device, dtype if x.is_floating_point() else x.dtype))
        return torch.autograd.grad(out, [*layer.parameters()][-1], grad.to(device, dtype))[0].cpu()

    torch.testing.assert_close(gradient("cuda", dtype), gradient("cpu", torch.float32).to(dtype))


@pytest.mark.needs("widening")
def test_layer_norm_keeps_float32_statistics_which_serve_after_the_mode_has_ended():
    torch.manual_seed(0)
    inputs = [each.half() for each in (torch.randn(500, 64) - 20, *torch.rand(2, 64))]
    grad = torch.randn(500, 64).half()
    wide = [each.float().requires_grad_() for each in inputs]
    expected = torch.native_layer_norm(wide[0], [64], *wide[1:], 1e-5)
    with openreg.as_cuda():
        leaves = [each.cuda().requires_grad_() for each in inputs]
        out, *statistics = torch.native_layer_norm(leaves[0], [64], *leaves[1:], 1e-5)
    torch.testing.assert_close(statistics, expected[1:], check_device=False)
    torch.testing.assert_close(
        [each.cpu() for each in torch.autograd.grad(out, leaves, grad.to("openreg"))],
        [each.half() for each in torch.autograd.grad(expected[0], wide, grad.float())],
    )

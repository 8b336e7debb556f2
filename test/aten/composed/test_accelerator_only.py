"""Operators that have a CUDA kernel and no CPU one, against float64 on the CPU."""

import re

import pytest
import torch
import torch.nn.functional as F
from codegen import rules, torch_schemas
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten

FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
HALVES = [torch.float16, torch.bfloat16]
EPS = 1e-5

# The operators left out, by a pattern of their names.
UNSERVED = {
    "cudnn|miopen|_cslt_|_triton_": "the entry points of one vendor's library",
    "flash_attention|efficient_attention|mem_eff": "CUDA's attention kernels; use the public one",
    "semi_structured|_mixed_dtypes_linear": "the operands are in CUTLASS's layouts",
    "_quantize_tensor": "torch defines it for NVIDIA's Blackwell alone",
    "_philox_": "CUDA's own random numbers, in versions of torch that have no CPU kernel for them",
}


def cuda_only():
    """Yields each such operator, and the key at which the device needs a kernel for it."""
    schemas = torch_schemas.load()
    for f in schemas.native_functions:
        keys = {str(key) for key, index in schemas.backend_indices.items() if index.has_kernel(f)}
        if any(key.startswith("Composite") for key in keys):
            continue
        for layout in ("", "Sparse", "SparseCsr", "Quantized", "NestedTensor"):
            if f"{layout}CUDA" in keys and f"{layout}CPU" not in keys:
                yield f"aten::{f.func.name}", f"{layout}PrivateUse1"


def test_every_cuda_only_operator_is_served_or_listed():
    operators = list(cuda_only())
    assert ("aten::batch_norm_stats", "PrivateUse1") in operators
    served = {op for op in operators if torch._C._dispatch_has_kernel_for_dispatch_key(*op)}
    adapted = {f"aten::{name}" for row in rules.rows() if row.adapter for name in row.ops}
    served |= {op for op in operators if op[0] in adapted}
    listed = {op for op in operators if re.search("|".join(UNSERVED), op[0])}
    # SIMULATOR ONLY BEGIN
    from openreg._build import PARTS

    if "cuda_mode" in PARTS:  # It supplies CUDA's attention kernels, for dense tensors.
        attention = r"((flash|efficient|cudnn)_attention|mem_eff)\w*$"
        listed -= {op for op in listed if re.search(attention, op[0]) and op[1] == "PrivateUse1"}
    # SIMULATOR ONLY END
    assert set(operators) - served == listed


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape).to("openreg:1", dtype)


def exact(tree):
    return tree_map_only(torch.Tensor, lambda x: x.detach().cpu().double(), tree)


def assert_rounds_to(actual, expected, dtype):
    assert (actual.dtype, actual.device) == (dtype, torch.device("openreg:1"))
    torch.testing.assert_close(actual.cpu(), expected.to(dtype))


def statistics_dtype(dtype):
    return torch.promote_types(dtype, torch.float32)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("shape", [(7, 3), (7, 3, 4, 5)], ids=["2d", "4d"])
def test_batch_norm_in_steps_over_uneven_shards(fallback, shape, affine, dtype):
    """The calls that `nn.SyncBatchNorm` makes, against one batch norm over every shard."""
    wide = statistics_dtype(dtype)
    x, grad = randn(*shape, dtype=dtype) + 3, randn(*shape, dtype=dtype)
    weight, bias = (randn(3, dtype=wide), randn(3, dtype=wide)) if affine else (None, None)
    running = randn(3, dtype=wide), randn(3, dtype=wide).abs()

    whole, expected_running = exact((x, weight, bias)), [t.clone() for t in exact(running)]
    leaves = [tensor.requires_grad_() for tensor in whole if tensor is not None]
    expected = F.batch_norm(whole[0], *expected_running, *whole[1:], True, 0.25, EPS)
    expected_grads = torch.autograd.grad(expected, leaves, exact(grad))

    shards, grads = x.split([2, 5]), grad.split([2, 5])
    counts = torch.tensor([shard.numel() // 3 for shard in shards], device=x.device)
    local = map(torch.stack, zip(*(torch.batch_norm_stats(s, EPS) for s in shards), strict=True))
    stats = torch.batch_norm_gather_stats_with_counts(
        x, *local, *running, 0.25, EPS, counts.to(wide)
    )
    out = torch.cat([torch.batch_norm_elemt(s, weight, bias, *stats, EPS) for s in shards])
    partial = [
        torch.batch_norm_backward_reduce(g, s, *stats, weight, True, True, True)
        for g, s in zip(grads, shards, strict=True)
    ]
    *sums, grad_weight, grad_bias = map(torch.add, *partial)
    grad_x = torch.batch_norm_backward_elemt(grad, x, *stats, weight, *sums, counts.int())

    assert_rounds_to(out, expected, dtype)
    assert_rounds_to(grad_x, expected_grads[0], dtype)
    assert_rounds_to(torch.stack(running), torch.stack(expected_running), wide)
    if affine:
        assert_rounds_to(grad_weight, expected_grads[1], wide)
        assert_rounds_to(grad_bias, expected_grads[2], wide)


def test_gathering_equal_batches():
    x = randn(2, 6, 3)
    local = map(torch.stack, zip(*(torch.batch_norm_stats(s, EPS) for s in x), strict=True))
    mean, invstd = torch.batch_norm_gather_stats(x[0], *local, None, None, 0.1, EPS, 6)
    variance, expected_mean = torch.var_mean(exact(x), (0, 1), correction=0)
    assert_rounds_to(mean, expected_mean, torch.float32)
    assert_rounds_to(invstd, (variance + EPS).rsqrt(), torch.float32)


def test_gathering_ignores_an_empty_batch():
    x = randn(6, 3)
    stats = torch.batch_norm_stats(x, EPS)
    local = [torch.stack([torch.zeros_like(row), row]) for row in stats]
    counts = torch.tensor([0.0, 6.0], device=x.device)
    merged = torch.batch_norm_gather_stats_with_counts(x, *local, None, None, 0.1, EPS, counts)
    torch.testing.assert_close(merged, stats)


def test_a_constant_channel_normalizes_to_zero_without_eps():
    x = torch.full((4, 2), 3.0, device="openreg")
    assert not torch.batch_norm_elemt(x, None, None, *torch.batch_norm_stats(x, 0), 0).any()


def test_batch_norm_steps_keep_channels_last_and_fill_out():
    x = randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    arguments = x, None, None, *torch.batch_norm_stats(x, EPS), EPS
    result, out = torch.batch_norm_elemt(*arguments), x.new_empty(0)
    assert result.stride() == x.stride()
    assert torch.batch_norm_elemt(*arguments, out=out) is out
    assert torch.equal(out, result)


def test_backward_reduce_returns_only_what_is_asked_for():
    x = randn(4, 3)
    stats = torch.batch_norm_stats(x, EPS)
    results = torch.batch_norm_backward_reduce(x, x, *stats, None, False, False, True)
    assert [result is not None for result in results] == [False, False, False, True]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("shape", [(5,), (3, 5)], ids=["1d", "2d"])
def test_rms_norm_backward(fallback, shape, affine, dtype):
    x, grad = randn(3, 2, 5, dtype=dtype).transpose(0, 1), randn(2, 3, 5, dtype=dtype)
    weight = randn(*shape, dtype=dtype) if affine else None
    leaves = [exact(tensor).requires_grad_() for tensor in (x, weight) if tensor is not None]
    out = F.rms_norm(leaves[0], shape, *leaves[1:], eps=EPS)
    _, rstd = aten._fused_rms_norm(x, shape, weight, EPS)
    actual = aten._fused_rms_norm_backward(grad, x, shape, rstd, weight, [True, affine])
    for index, expected in enumerate(torch.autograd.grad(out, leaves, exact(grad))):
        assert_rounds_to(actual[index], expected, dtype)


PRODUCTS = [
    pytest.param(torch.mm, [(3, 40), (40, 5)], {}, id="mm"),
    pytest.param(torch.bmm, [(2, 3, 40), (2, 40, 5)], {}, id="bmm"),
    pytest.param(torch.addmm, [(3, 5), (3, 40), (40, 5)], {"beta": 0.5, "alpha": 2}, id="addmm"),
    pytest.param(torch.baddbmm, [(2, 3, 5), (2, 3, 40), (2, 40, 5)], {"alpha": 2}, id="baddbmm"),
]


@pytest.mark.parametrize("dtype", [*HALVES, torch.float32], ids=str)
@pytest.mark.parametrize(("op", "shapes", "options"), PRODUCTS)
def test_products_with_a_float32_result(fallback, op, shapes, options, dtype):
    operands = [randn(*shape, dtype=dtype) for shape in shapes]
    expected = op(*exact(operands), **options)
    assert_rounds_to(op(*operands, out_dtype=torch.float32, **options), expected, torch.float32)
    out = randn(0)
    assert op(*operands, out_dtype=torch.float32, out=out, **options) is out
    assert_rounds_to(out, expected, torch.float32)


@pytest.mark.needs("autocast")
def test_autocast_does_not_reach_inside():
    a = randn(8, 8, dtype=torch.bfloat16)
    with torch.autocast("openreg", torch.bfloat16):
        result = torch.mm(a, a, out_dtype=torch.float32)
    assert_rounds_to(result, exact(a) @ exact(a), torch.float32)


@pytest.mark.parametrize("dtype", [*HALVES, torch.float32], ids=str)
@pytest.mark.parametrize("inner_tiles", [2, 4, 8])
def test_int4_weights(fallback, inner_tiles, dtype):
    bits = torch.randint(16, (16, 256), dtype=torch.uint8)
    x, parameters = randn(3, 256, dtype=dtype), randn(8, 16, 2, dtype=dtype) / 32
    scale, zero = exact(parameters).repeat_interleave(32, 0).unbind(2)
    pairs = bits[:, ::2] << 4 | bits[:, 1::2]

    packed = aten._convert_weight_to_int4pack(pairs.to(x.device), inner_tiles)
    assert packed.shape == aten._convert_weight_to_int4pack(pairs.to("meta"), inner_tiles).shape
    expected = exact(x) @ ((bits.T.double() - 8) * scale + zero)
    assert_rounds_to(aten._weight_int4pack_mm(x, packed, 32, parameters), expected, dtype)


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")
def test_compressed_sparse_batches_and_solve(fallback):
    a, b, c = randn(2, 4, 4).tril() + 4 * torch.eye(4).to("openreg:1"), *randn(2, 2, 4, 3)
    sparse = a.to_sparse_csr()
    assert_rounds_to(torch.bmm(sparse, b), exact(a) @ exact(b), a.dtype)
    assert_rounds_to(torch.baddbmm(c, sparse, b), torch.baddbmm(*exact((c, a, b))), a.dtype)
    solution = torch.sparse.spsolve(a[0].to_sparse_csr(), b[0, :, 0])
    assert_rounds_to(solution, torch.linalg.solve(*exact((a[0], b[0, :, 0]))), a.dtype)


@pytest.mark.parametrize(
    ("op", "reference", "dims"),
    [(aten._conv_depthwise2d, F.conv2d, 2), (aten.conv_depthwise3d, F.conv3d, 3)],
    ids=["2d", "3d"],
)
def test_depthwise_convolution(fallback, op, reference, dims):
    leaves = [randn(2, 3, *[6] * dims), randn(6, 1, *[3] * dims), randn(6)]
    x, weight, bias = (leaf.requires_grad_() for leaf in leaves)
    wide = [leaf.requires_grad_() for leaf in exact(leaves)]
    geometry = [2] * dims, [1] * dims, [1] * dims
    out, expected = op(x, weight, [3] * dims, bias, *geometry), reference(*wide, *geometry, 3)
    assert_rounds_to(out, expected, x.dtype)
    grads = torch.autograd.grad(out.sum(), leaves), torch.autograd.grad(expected.sum(), wide)
    for actual, wanted in zip(*grads, strict=True):
        assert_rounds_to(actual, wanted, x.dtype)


def test_depthwise_convolution_fills_out():
    arguments = randn(1, 2, 4, 4), randn(2, 1, 3, 3), [3, 3], None, [1, 1], [0, 0], [1, 1]
    out = randn(0)
    aten._conv_depthwise2d.out(*arguments, out=out)
    assert torch.equal(out, aten._conv_depthwise2d(*arguments))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("keep", [0.25, 1.0])
def test_fused_dropout_keeps_with_probability_p(fallback, keep, dtype):
    x = randn(4000, dtype=dtype).requires_grad_()
    out, mask = torch._fused_dropout(x, keep)
    assert mask.dtype == torch.uint8
    assert exact(mask).mean() == pytest.approx(keep, abs=0.03)
    assert_rounds_to(out, exact(x) * exact(mask) / keep, dtype)
    assert_rounds_to(torch.autograd.grad(out.sum(), x)[0], exact(mask) / keep, dtype)


def test_fused_dropout_draws_from_the_generator_given():
    x, generator = randn(100), torch.Generator("openreg:1")
    masks = [torch._fused_dropout(x, 0.5, generator.manual_seed(1))[1] for _ in range(2)]
    assert torch.equal(*masks)


@pytest.mark.parametrize(
    ("op", "reference"), [(aten._softmax, F.softmax), (aten._log_softmax, F.log_softmax)]
)
def test_softmax_from_half_to_float(fallback, op, reference):
    x, grad = randn(3, 7, dtype=torch.float16).requires_grad_(), randn(3, 7)
    wide = exact(x).requires_grad_()
    out, expected = op(x, 1, True), reference(wide, 1)
    assert_rounds_to(out, expected, torch.float32)
    assert_rounds_to(op.out(x.detach(), 1, True, out=randn(0)), expected, torch.float32)
    out.backward(grad)
    expected.backward(exact(grad))
    assert_rounds_to(x.grad, wide.grad, torch.float16)


def normalize(x, mean):
    return torch.batch_norm_elemt(x, None, None, mean, x[0], EPS)


MISTAKES = {
    "Expected all tensors .* 'mean' is on cpu": lambda x: normalize(x, x[0].cpu()),
    "Expected all tensors .* 'mat2' is on openreg:0": lambda x: torch.mm(
        x, x.to("openreg:0"), x.dtype
    ),
    r"batch_norm_elemt: expected 'mean' to have shape \[4\]": lambda x: normalize(x, x[0, :1]),
    "at least 2 dimensions": lambda x: torch.batch_norm_stats(x[0], EPS),
    "floating-point dtype, but got Int": lambda x: torch.batch_norm_stats(x.int(), EPS),
    r"'counts' to have shape \[4\]": lambda x: torch.batch_norm_gather_stats_with_counts(
        x, x, x, None, None, 0.1, EPS, x[0, :1]
    ),
    r"to end with \[3\]": lambda x: aten._fused_rms_norm_backward(x, x, [3], x, None, [True] * 2),
    "input dtypes must be the same": lambda x: torch.mm(x, x.half(), torch.float32),
    "out_dtype must be the same as input dtype": lambda x: torch.mm(x, x, torch.float16),
    "'out' to have dtype Float": lambda x: torch.mm(x, x, x.dtype, out=x.half()),
    "cannot be multiplied": lambda x: torch.mm(x, x[:3], x.dtype),
    r"a multiple of \[8, 16\]": lambda x: aten._convert_weight_to_int4pack(x.byte(), 2),
    "'mask' to have dtype Byte": lambda x: aten._masked_scale(x, x, 2.0),
    r"'p' to be in \[0, 1\]": lambda x: torch._fused_dropout(x, 1.5),
    "'self' to have dtype Half": lambda x: aten._log_softmax(x, 0, True),
    "A depthwise convolution": lambda x: aten._conv_depthwise2d(
        x, x, [3, 3], None, [1, 1], [0, 0], [1, 1]
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(message):
    with pytest.raises(RuntimeError, match=message):
        MISTAKES[message](randn(4, 4))

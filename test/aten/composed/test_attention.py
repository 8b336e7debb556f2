import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from openreg._testing import record_launches

FUSED_NODE = "ScaledDotProductFusedAttentionOverrideableBackward0"


def inputs(heads=4, kv_heads=4, keys=7, value_dim=16, dtype=torch.float32):
    torch.manual_seed(0)
    shapes = [(2, heads, 7, 16), (2, kv_heads, keys, 16), (2, kv_heads, keys, value_dim)]
    return [torch.randn(shape, dtype=dtype) for shape in shapes]


def masked_out_row():
    mask = torch.rand(7, 7) > 0.3
    mask[2] = False
    return mask


CASES = {
    "plain": lambda: (inputs(), {}),
    "causal": lambda: (inputs(), {"is_causal": True}),
    "causal, unequal lengths": lambda: (inputs(keys=11), {"is_causal": True}),
    "scale": lambda: (inputs(), {"scale": 0.3}),
    "negative scale": lambda: (inputs(value_dim=8), {"scale": -0.3}),
    "grouped": lambda: (inputs(kv_heads=2), {"enable_gqa": True}),
    "grouped, dropout": lambda: (inputs(kv_heads=2), {"enable_gqa": True, "dropout_p": 0.4}),
    "dropout": lambda: (inputs(), {"dropout_p": 0.3}),
    "dropout, causal": lambda: (inputs(keys=5), {"dropout_p": 0.3, "is_causal": True}),
    "dropout of everything": lambda: (inputs(), {"dropout_p": 1.0}),
    "narrow values": lambda: (inputs(value_dim=8), {}),
    "bool mask": lambda: (inputs(), {"attn_mask": masked_out_row()}),
    "bool mask, dropout": lambda: (inputs(), {"attn_mask": masked_out_row(), "dropout_p": 0.2}),
    "bias": lambda: (inputs(), {"attn_mask": torch.randn(2, 1, 7, 7)}),
    "3-d bias": lambda: (inputs(), {"attn_mask": torch.randn(4, 7, 7)}),
    "learned bias": lambda: (inputs(), {"attn_mask": torch.randn(4, 1, 7, requires_grad=True)}),
    "learned 2-d bias": lambda: (inputs(), {"attn_mask": torch.randn(7, 7, requires_grad=True)}),
    "heads inside length": lambda: (
        [t.transpose(1, 2).contiguous().transpose(1, 2) for t in inputs()],
        {},
    ),
    "strided features": lambda: ([t.mT.contiguous().mT for t in inputs()], {}),
    "float64": lambda: (inputs(dtype=torch.float64), {"dropout_p": 0.1}),
    "float16": lambda: (inputs(dtype=torch.float16), {"is_causal": True}),
    "bfloat16": lambda: (inputs(dtype=torch.bfloat16), {"dropout_p": 0.1}),
}


@pytest.mark.parametrize("case", CASES)
def test_fused_attention_matches_cpu(case, fallback):
    def run(device):
        tensors, options = CASES[case]()
        leaves = [t.to(device).requires_grad_() for t in tensors]
        if (mask := options.get("attn_mask")) is not None:
            options["attn_mask"] = mask.detach().to(device).requires_grad_(mask.requires_grad)
        torch.manual_seed(1)
        out = F.scaled_dot_product_attention(*leaves, **options)
        if device == "openreg":
            assert out.grad_fn.name() == FUSED_NODE
        if mask is not None and mask.requires_grad:
            leaves.append(options["attn_mask"])
        next_draw = torch.rand(3, device=device)
        return [t.cpu() for t in (out, next_draw, *torch.autograd.grad(out.sin().sum(), leaves))]

    torch.testing.assert_close(run("openreg"), run("cpu"))


def choice(*tensors, **options):
    return SDPBackend(torch._fused_sdp_choice(*(t.to("openreg") for t in tensors), **options))


def test_choice_is_math_only_where_the_fused_operator_cannot_serve():
    query, key, value = inputs()
    assert choice(query, key, value, dropout_p=0.5) == SDPBackend.OVERRIDEABLE
    for tensors in [
        (query[0], key[0], value[0]),
        (query, key[:1], value[:1]),
        (query, key[:, :, :0], value[:, :, :0]),
    ]:
        assert choice(*tensors) == SDPBackend.MATH
        out = F.scaled_dot_product_attention(*(t.to("openreg") for t in tensors))
        torch.testing.assert_close(out.cpu(), F.scaled_dot_product_attention(*tensors))


@pytest.mark.parametrize(
    ("backends", "ordered", "fused"),
    [
        ([SDPBackend.MATH], False, False),
        ([SDPBackend.OVERRIDEABLE], False, True),
        ([SDPBackend.FLASH_ATTENTION], False, True),
        ([SDPBackend.MATH, SDPBackend.OVERRIDEABLE], False, True),
        ([SDPBackend.MATH, SDPBackend.OVERRIDEABLE], True, False),
    ],
)
def test_the_stub_honours_sdpa_kernel(backends, ordered, fused):
    tensors = [t.to("openreg").requires_grad_() for t in inputs()]
    with sdpa_kernel(backends, set_priority=ordered):
        out = F.scaled_dot_product_attention(*tensors)
    assert (out.grad_fn.name() == FUSED_NODE) == fused


def test_no_usable_backend_is_an_error_with_the_reason():
    tensors = [t[None].to("openreg") for t in inputs()]
    with sdpa_kernel(SDPBackend.OVERRIDEABLE), pytest.raises(RuntimeError, match="four dimensions"):
        F.scaled_dot_product_attention(*tensors)


def test_logsumexp_is_real_without_flash():
    query, key, value = inputs(value_dim=8)
    with record_launches() as launches:
        results = torch.ops.aten._scaled_dot_product_fused_attention_overrideable(
            *(t.to("openreg") for t in (query, key, value))
        )
    assert not any("flash" in launch.op for launch in launches)
    torch.testing.assert_close(results[1].cpu(), (query @ key.mT / 4).logsumexp(-1))


@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_a_mask_on_the_cpu_is_refused(dropout):
    tensors = [t.to("openreg") for t in inputs()]
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        F.scaled_dot_product_attention(*tensors, torch.randn(7, 7), dropout)

"""torch's attention operators, as its own Python calls them by name."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel, varlen
from torch.nn.attention.bias import causal_lower_right
from torch.testing import assert_close

pytestmark = [pytest.mark.usefixtures("cuda_mode"), pytest.mark.correct_program]


def agree(on_cuda, on_cpu, dtype, *shapes):
    """In the result and in each gradient. The CPU computes in float64."""
    torch.manual_seed(0)
    inputs = [torch.randn(shape).to(dtype) for shape in shapes]

    def run(function, *where):
        leaves = [each.to(*where).requires_grad_() for each in inputs]
        result = function(*leaves)
        weights = torch.linspace(-1, 1, result.numel()).to(dtype).view(result.shape).to(result)
        return [
            each.cpu().double() for each in (result, *torch.autograd.grad(result, leaves, weights))
        ]

    tolerance = 1e-5 if dtype == torch.float32 else 1e-2
    assert_close(run(on_cuda, "cuda"), run(on_cpu, torch.double), atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_a_causal_mask_from_the_lower_right(dtype):
    mask = torch.ones(5, 12, dtype=torch.bool).tril(7)
    agree(
        lambda *qkv: F.scaled_dot_product_attention(*qkv, causal_lower_right(5, 12)),
        lambda *qkv: F.scaled_dot_product_attention(*qkv, mask),
        dtype,
        *((2, 3, length, 16) for length in (5, 12, 12)),
    )


@pytest.mark.parametrize("window", [(-1, -1), (-1, 0), (2, 0)], ids=str)
def test_packed_sequences_attend_only_to_themselves(window):
    starts = [0, 3, 10, 16]

    def one(q, k, v):
        mask = torch.ones(len(q), len(q), dtype=torch.bool)
        mask = mask if window[1] < 0 else mask.tril(window[1])
        mask = mask if window[0] < 0 else mask.triu(-window[0])
        by_head = (each.transpose(0, 1) for each in (q, k, v))
        return F.scaled_dot_product_attention(*by_head, mask).transpose(0, 1)

    def apart(q, k, v):
        return torch.cat([one(q[a:b], k[a:b], v[a:b]) for a, b in itertools.pairwise(starts)])

    def packed(q, k, v):
        bounds = torch.tensor(starts, dtype=torch.int32, device="cuda")
        return varlen.varlen_attn(q, k, v, bounds, bounds, 7, 7, window_size=window)

    agree(packed, apart, torch.float16, *[(16, 2, 8)] * 3)


def test_efficient_attention_takes_grouped_heads():
    def grouped(*qkv):
        return F.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True)

    efficient = sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION)(grouped)
    agree(efficient, grouped, torch.float32, (2, 6, 9, 8), (2, 2, 9, 8), (2, 2, 9, 8))


def test_efficient_attention_lays_its_result_out_by_token():
    q = torch.randn(2, 4, 6, 8, device="cuda")
    assert F.scaled_dot_product_attention(q, q, q).transpose(1, 2).view(2, 6, 32).is_contiguous()

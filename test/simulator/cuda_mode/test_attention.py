"""CUDA's choice among its attention kernels."""

import pytest
import torch
import torch.nn.functional as F
from torch.backends import cuda
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("cuda_mode")

KERNELS = {
    "flash": (SDPBackend.FLASH_ATTENTION, cuda.can_use_flash_attention),
    "efficient": (SDPBackend.EFFICIENT_ATTENTION, cuda.can_use_efficient_attention),
    "cudnn": (SDPBackend.CUDNN_ATTENTION, cuda.can_use_cudnn_attention),
}
# The changes to a plain call, and the kernels that take it, in CUDA's order.
CALLS = [
    ({}, "flash efficient cudnn"),
    ({"heads": 65535, "key_heads": 65535}, "flash efficient cudnn"),
    ({"heads": 65536, "key_heads": 65536}, "efficient"),
    ({"dtype": torch.float}, "efficient"),
    ({"dtype": torch.double}, ""),
    ({"masked": True}, "efficient cudnn"),
    ({"features": 12}, "flash"),
    ({"features": 264}, "efficient"),
    ({"features": 6, "dtype": torch.float}, ""),
    ({"key_heads": 1}, "flash efficient cudnn"),
    ({"keys": 3, "causal": True}, "efficient cudnn"),
]


def make(dtype=torch.half, heads=2, key_heads=2, keys=2, features=8, masked=False, causal=False):
    query = torch.randn(1, heads, 2, features, dtype=dtype, device="cuda")
    key, value = torch.randn(2, 1, key_heads, keys, features, dtype=dtype, device="cuda")
    mask = torch.randn(2, keys, dtype=dtype, device="cuda") if masked else None
    return (query, key, value, mask, 0.0, causal), heads != key_heads


@pytest.mark.parametrize(("changes", "takers"), CALLS, ids=str)
def test_each_kernel_takes_what_cudas_does(changes, takers):
    call, grouped = make(**changes)
    on_cpu = [each.cpu() if torch.is_tensor(each) else each for each in call]
    expected = F.scaled_dot_product_attention(*on_cpu, enable_gqa=grouped)
    first = KERNELS[takers.split()[0]][0] if takers else SDPBackend.MATH
    assert torch._fused_sdp_choice(*call, enable_gqa=grouped) == first.value
    for name, (backend, can_use) in KERNELS.items():
        assert can_use(cuda.SDPAParams(*call, grouped)) == (name in takers)
        with sdpa_kernel(backend):
            if name in takers:
                result = F.scaled_dot_product_attention(*call, enable_gqa=grouped)
                assert_close(result.cpu(), expected, atol=2e-3, rtol=2e-3)
                continue
            with (
                pytest.warns(UserWarning, match="kernel not used because"),
                pytest.raises(RuntimeError, match="No available kernel"),
            ):
                F.scaled_dot_product_attention(*call, enable_gqa=grouped)


def test_the_warnings_give_the_reason():
    with (
        sdpa_kernel(SDPBackend.FLASH_ATTENTION),
        pytest.warns(UserWarning, match=r"dtype: \{Half, BFloat16\}"),
        pytest.raises(RuntimeError, match="No available kernel"),
    ):
        F.scaled_dot_product_attention(*make(torch.float)[0])


@pytest.mark.parametrize(
    ("card", "choice"), [("t4", "EFFICIENT_ATTENTION"), ("h100", "CUDNN_ATTENTION")]
)
def test_the_card_decides_too(run_as_cuda, card, choice):
    code = f"""
        x = torch.ones(1, 1, 2, 8, device="cuda").half()
        assert torch._fused_sdp_choice(x, x, x) == torch.nn.attention.SDPBackend.{choice}.value
    """
    run_as_cuda(code, env={"OPENREG_GPU": card})


@pytest.mark.parametrize(
    ("backend", "holds_scores"), [(SDPBackend.EFFICIENT_ATTENTION, False), (SDPBackend.MATH, True)]
)
def test_only_math_holds_the_scores_even_with_dropout(backend, holds_scores):
    x = torch.randn(1, 1, 1024, 8, device="cuda", requires_grad=True)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with sdpa_kernel(backend):
        F.scaled_dot_product_attention(x, x, x, dropout_p=0.1).sum().backward()
    assert (torch.cuda.max_memory_allocated() - before >= 1024 * 1024) == holds_scores

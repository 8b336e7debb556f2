"""Large masks are drawn by a kernel of our own, and must still be the CPU's."""

import pytest
import torch


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("p", [0, 1e-3, 0.5, 0.9, 1])
def test_a_mask_and_the_next_numbers_are_the_cpus(dtype, p, fallback):
    def draw(device):
        torch.manual_seed(3)
        x = torch.zeros(70, 9, 50, dtype=dtype, device=device)
        views = (x, x.permute(2, 0, 1), x[1:], x[:, ::2])
        return [each.bernoulli_(p).cpu().clone() for each in views], torch.randn(
            3, device=device
        ).cpu()

    torch.testing.assert_close(draw("openreg"), draw("cpu"), rtol=0, atol=0)


@pytest.mark.parametrize("p", [-0.1, 1.1, float("nan")])
def test_a_bad_probability_is_refused(p):
    with pytest.raises(RuntimeError, match="expects p to be in"):
        torch.empty(4096, device="openreg").bernoulli_(p)

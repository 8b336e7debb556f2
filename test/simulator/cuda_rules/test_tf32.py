"""TF32 costs about 3e-4 of the largest value, and float32 about 1e-7."""

import pytest

CASES = """
    import torch.nn.functional as F

    torch.manual_seed(0)
    image, kernel, a = torch.randn(2, 32, 12, 12), torch.randn(32, 32, 3, 3), torch.randn(64, 64)

    def gradients(x, w, b):
        y = F.conv2d(x.requires_grad_(), w.requires_grad_(), b.requires_grad_())
        return torch.autograd.grad(y, (w, b), x.detach()[..., 2:, 2:].flip(0))

    CASES = {
        "conv": (F.conv2d, image, kernel),
        "depthwise": (lambda x, w: F.conv2d(x, w[:, :1], groups=32), image, kernel),
        "weight_grad": (lambda *xs: gradients(*xs)[0], image, kernel, a[0, :32]),
        "bias_grad": (lambda *xs: gradients(*xs)[1], image, kernel, a[0, :32]),
        "mm": (torch.mm, a, a.t()),
        "linear": (F.linear, a, a, a[0]),
        "bmm": (torch.bmm, image[0], image[1]),
        "mv": (torch.mm, a, a[:, :1]),
    }
    for name, (function, *inputs) in CASES.items():
        exact = function(*(x.double() for x in inputs))
        moved = [x.to(D) for x in inputs]
        error = (function(*moved).cpu() - exact).abs().max() / exact.abs().max()
        assert all(torch.equal(x.cpu(), y) for x, y in zip(moved, inputs))
        assert error < 1e-5 or 1e-4 < error < 1e-3, name
        if error > 1e-4:
            print(name)
"""
HIGH = "torch.set_float32_matmul_precision('high')"


@pytest.mark.parametrize(
    ("card", "flags", "rounded"),
    [
        ("a100", "pass", "conv weight_grad"),
        ("h100", HIGH, "conv weight_grad mm linear bmm"),
        ("a100", "torch.backends.cudnn.allow_tf32 = False", ""),
        ("t4", HIGH, ""),
        ("", HIGH, ""),
    ],
)
def test_factors_are_rounded_where_the_card_and_the_flags_would(on_card, card, flags, rounded):
    assert on_card(card, f"\n    {flags}{CASES}").stdout.split() == rounded.split()


def test_a_product_with_few_rows_rounds_as_any_other(on_card):
    code = f"""
        {HIGH}
        torch.manual_seed(0)

        def rounded(x):
            return ((x.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32).double()

        rows, weight, bias = torch.randn(3, 700), torch.randn(601, 700), torch.randn(601)
        infinite = rows.clone()
        infinite[1, 5] = torch.inf
        for left in (rows, rows[:2], rows.t().contiguous().t(), rows.repeat(2, 1), infinite):
            expected = 2 * bias + 3 * rounded(left) @ rounded(weight).t()
            for right in (weight.t(), weight.t().contiguous()):
                actual = torch.addmm(bias.to(D), left.to(D), right.to(D), beta=2, alpha=3)
                assert_close(actual.cpu().double(), expected, atol=5e-4, rtol=0)
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            rows.to(D) @ weight.to(D)
    """
    on_card("a100", code)


def test_nvidias_override_turns_it_off(on_card):
    settings = {"NVIDIA_TF32_OVERRIDE": "0"}
    assert on_card("a100", f"\n    {HIGH}{CASES}", env=settings).stdout == ""


def test_linear_algebra_turns_it_off_for_its_own_products(on_card):
    code = f"""
        a = torch.randn(64, 64, device=D) + 8 * torch.eye(64, device=D)
        exact = torch.linalg.pinv(a)
        {HIGH}
        assert torch.equal(torch.linalg.pinv(a), exact)
    """
    on_card("a100", code)

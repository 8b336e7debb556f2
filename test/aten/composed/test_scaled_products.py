"""Float8 products that only accelerators have, against float64 on the CPU."""

import pytest
import torch
import torch.nn.functional as F

GROUPS, M, K, N = 2, 32, 64, 48
ROWS, WHOLE = F.ScalingType.RowWise, F.ScalingType.TensorWise


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def float8(*shape):
    return torch.randn(shape).to(torch.float8_e4m3fn)


def grouped(a, b, scale_a, scale_b, recipe, offs=None, **options):
    a, b, scale_a, scale_b = (t.to("openreg") for t in (a, b, scale_a, scale_b))
    offs = None if offs is None else torch.tensor(offs, dtype=torch.int32, device="openreg")
    result = F.scaled_grouped_mm(a, b, scale_a, recipe, scale_b, recipe, offs=offs, **options)
    if recipe == ROWS:
        assert torch.equal(result, torch._scaled_grouped_mm(a, b, scale_a, scale_b, offs))
    return result.cpu()


@pytest.mark.parametrize("recipe", [ROWS, WHOLE], ids=str)
@pytest.mark.parametrize("split", ["rows", "columns", "sum", "nothing"])
def test_groups(split, recipe):
    a = float8(GROUPS, M, K) if split in ("columns", "nothing") else float8(M, K)
    b = (float8(GROUPS, N, K) if split in ("rows", "nothing") else float8(N, K)).mT
    offs = {"rows": [16, M], "columns": [16, N], "sum": [16, K], "nothing": None}[split]
    if recipe == WHOLE:
        scale_a, scale_b = torch.rand(2, GROUPS)
    else:
        scale_a = torch.rand({"rows": (M,), "sum": (GROUPS * M,)}.get(split, (GROUPS, M)))
        scale_b = torch.rand({"columns": (N,), "sum": (GROUPS * N,)}.get(split, (GROUPS, N)))

    def product(group):
        cut = [slice(0, 16), slice(16, None)][group]
        left = a[group] if a.dim() == 3 else a[cut] if split == "rows" else a[:, cut]
        right = b[group] if b.dim() == 3 else b[cut] if split == "sum" else b[:, cut]
        by_row = recipe == ROWS
        rows = scale_a[cut] if by_row and split == "rows" else scale_a.view(GROUPS, -1)[group]
        columns = scale_b[cut] if by_row and split == "columns" else scale_b.view(GROUPS, -1)[group]
        return left.double() @ right.double() * rows[:, None] * columns

    parts = [product(group) for group in range(GROUPS)]
    join = {"rows": torch.vstack, "columns": torch.hstack}.get(split, torch.stack)
    torch.testing.assert_close(
        grouped(a, b, scale_a, scale_b, recipe, offs), join(parts).bfloat16()
    )


def test_groups_refuse_what_they_cannot_compute():
    a, b = float8(GROUPS, M, K), float8(GROUPS, N, K).mT
    scales = torch.ones(GROUPS, M), torch.ones(GROUPS, N)
    with pytest.raises(RuntimeError, match="scale_b"):
        grouped(a, b, scales[0], scales[0], ROWS)
    with pytest.raises(ValueError, match="float8"):
        grouped(a.float(), b, *scales, ROWS)
    with pytest.raises(NotImplementedError, match="Block scales"):
        grouped(a, b, *scales, F.ScalingType.BlockWise1x128)


@pytest.mark.skipif(not hasattr(F, "scaled_addmm"), reason="this torch has no scaled_addmm")
def test_a_scaled_sum():
    c, a, b = torch.randn(M, N), float8(M, K), float8(N, K).mT
    expected = 0.5 * c.double() + 2 * 3 * 0.25 * (a.double() @ b.double())
    c, a, b, three, quarter = (
        t.to("openreg") for t in (c, a, b, torch.tensor([3.0]), torch.tensor([0.25]))
    )
    for function in (F.scaled_addmm, F.scaled_addmm_):
        result = function(c, a, b, three, WHOLE, quarter, WHOLE, beta=0.5, alpha=2)
        torch.testing.assert_close(result.cpu(), expected.float())
    assert result is c

import pytest
import torch
from torch.nn import functional
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention

pytestmark = pytest.mark.skipif(
    torch.__version__ < "2.16.0a0", reason="It had a fixed list of devices"
)


def run(function, inputs, device):
    leaves = [each.to(device, copy=True).requires_grad_() for each in inputs]
    out = function(*leaves)
    return [each.cpu() for each in (out, *torch.autograd.grad(out.square().mean(), leaves))]


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_flex_attention_trains(dynamic):
    torch.manual_seed(0)
    documents = torch.arange(40) // 15
    # The heads are not outermost, as in a model, and several queries share a key.
    inputs = [torch.randn(2, 40, heads, 16).transpose(1, 2) for heads in (4, 2, 2)]
    inputs.append(torch.randn(4))

    def on_device(query, key, value, slopes):
        ids = documents.to("openreg")
        mask = create_block_mask(
            lambda b, h, i, j: (i >= j) & (ids[i] == ids[j]), None, None, 40, 40, device="openreg"
        )
        return torch.compile(flex_attention, fullgraph=True, dynamic=dynamic)(
            query, key, value, lambda s, b, h, i, j: s + slopes[h] * (j - i), mask, enable_gqa=True
        )

    def on_cpu(query, key, value, slopes):
        distances = torch.arange(40) - torch.arange(40)[:, None]
        hidden = (distances > 0) | (documents != documents[:, None])
        bias = (slopes[:, None, None] * distances).masked_fill(hidden, -torch.inf)
        return functional.scaled_dot_product_attention(query, key, value, bias, enable_gqa=True)

    torch.testing.assert_close(run(on_device, inputs, "openreg"), run(on_cpu, inputs, "cpu"))


def test_it_visits_the_listed_blocks_and_masks_only_the_partial_ones():
    torch.manual_seed(0)
    inputs = [torch.randn(2, 2, 12, 16) for _ in range(3)]

    def listed(*rows):
        """What follows a row's count is never read."""
        padded = [[*row, 2, 2, 2][:3] for row in rows]
        lists = [len(row) for row in rows], padded
        return (torch.tensor([[each]], dtype=torch.int32, device="openreg") for each in lists)

    def on_device(*tensors):
        mask = BlockMask.from_kv_blocks(
            *listed([0], [1], [2, 0]), *listed([1], [], []), 4, lambda b, h, i, j: i >= j
        )
        return torch.compile(flex_attention, fullgraph=True)(*tensors, block_mask=mask)

    def on_cpu(*tensors):
        seen = torch.block_diag(*torch.ones(3, 4, 4)).tril().bool()
        seen[:4, 4:8] = seen[8:, :4] = True
        return functional.scaled_dot_product_attention(*tensors, seen)

    torch.testing.assert_close(run(on_device, inputs, "openreg"), run(on_cpu, inputs, "cpu"))

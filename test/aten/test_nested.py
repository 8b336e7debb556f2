"""Nested tensors, strided and jagged, and the transformer fast paths that make them."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from openreg._testing import record_launches

pytestmark = pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")

both_layouts = pytest.mark.parametrize("layout", [torch.strided, torch.jagged], ids=str)


def parts(requires_grad=False):
    return [torch.randn(length, 8, requires_grad=requires_grad) for length in (2, 5, 3)]


def attention(x, _):
    heads = x.reshape(3, -1, 2, 4).transpose(1, 2)
    if x.layout == torch.strided:
        heads = heads.contiguous()
    return F.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2)


# Each takes a nested tensor of shape [3, *, 8] and a matrix.
DIFFERENTIABLE = {
    "identity": lambda x, _: x,
    "arithmetic": lambda x, _: x * x + x * 2,
    "activations": lambda x, _: F.gelu(F.silu(x).relu()),
    "linear": lambda x, w: F.linear(x, w, w[0]),
    "layer_norm": lambda x, w: F.layer_norm(x, (8,), w[0], w[1]),
    "softmax": lambda x, _: x.softmax(-1),
    "dropout": lambda x, _: F.dropout(x, 0.5),
    "matmul": lambda x, _: x.transpose(1, 2) @ x,
    "attention": attention,
    "padded": lambda x, _: torch.nested.to_padded_tensor(x, 0.0),
    "select": lambda x, _: x[1],
    "reshape": lambda x, _: x.reshape(3, -1, 2, 4),
    "unsqueeze": lambda x, _: x.unsqueeze(-1),
    "clone": lambda x, _: x.clone(),
    "cast": lambda x, _: x.double(),
    "values": lambda x, _: x.values(),
    "round_trip": lambda x, _: x.cpu().to(x.device),
}


def write_through_part(x):
    x.unbind()[1].fill_(7)
    return x


def reloaded(x):
    buffer = io.BytesIO()
    torch.save(x, buffer)
    buffer.seek(0)
    return torch.load(buffer, weights_only=False)


OTHERS = {
    "in_place": lambda x: x.mul_(2).relu_(),
    "write_through_part": write_through_part,
    "write_through_chunk": lambda x: (x.chunk(2, -1)[0].unbind()[0].zero_(), x),
    "copy": lambda x: torch.empty_like(x).copy_(x),
    "like": lambda x: (torch.zeros_like(x), torch.ones_like(x), torch.randn_like(x)),
    "cat": lambda x: torch.cat([x, x], -1),
    "masked_fill": lambda x: x.masked_fill(x > 0, 3),
    "contiguous": lambda x: x.chunk(2, -1)[1].contiguous(),
    "sum": lambda x: x.sum(-1, keepdim=True),
    "save": reloaded,
}


@both_layouts
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_values_and_gradients(matches_cpu, layout, name):
    matches_cpu(
        lambda xs, w: DIFFERENTIABLE[name](torch.nested.as_nested_tensor(xs, layout=layout), w),
        parts(requires_grad=True),
        torch.randn(8, 8, requires_grad=True),
    )


@both_layouts
@pytest.mark.parametrize("name", OTHERS)
def test_values(matches_cpu, layout, name):
    matches_cpu(lambda xs: OTHERS[name](torch.nested.nested_tensor(xs, layout=layout)), parts())


@both_layouts
def test_moves(fallback, layout):
    host = parts()
    made = torch.nested.nested_tensor(host, layout=layout, device="openreg:0")
    moved = torch.nested.nested_tensor(host, layout=layout).to("openreg:0").to("openreg:1")
    for nested, index in (made, 0), (moved, 1):
        assert {nested.device, nested[0].device} == {torch.device("openreg", index)}
        assert repr(nested)
        torch.testing.assert_close(list(nested.cpu().unbind()), host)


def test_shapes_stay_on_the_cpu(fallback):
    nested = torch.nested.nested_tensor(parts(), device="openreg")
    assert nested._nested_tensor_size().tolist() == [[2, 8], [5, 8], [3, 8]]
    assert nested._nested_tensor_size().is_cpu


@both_layouts
def test_mixing_is_refused(fallback, layout):
    nested = torch.nested.nested_tensor(parts(), layout=layout, device="openreg")
    with pytest.raises(RuntimeError, match="same device"):
        F.linear(nested, torch.ones(8, 8))


def infer(module, *inputs, **options):
    with torch.inference_mode():
        return copy.deepcopy(module).to(inputs[0].device).eval()(*inputs, **options)


PADDING = torch.arange(5) >= torch.tensor([[2], [5], [3]])


@pytest.mark.parametrize("nested", [True, False])
def test_transformer_encoder_fast_path(matches_cpu, nested):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=nested)
    x = torch.randn(3, 5, 8)
    with record_launches() as launches:
        matches_cpu(lambda x, mask: infer(encoder, x, src_key_padding_mask=mask), x, PADDING)
    ops = {launch.op for launch in launches}
    assert "aten::_transformer_encoder_layer_fwd" in ops
    assert ("aten::_nested_tensor_from_mask" in ops) == nested


@pytest.mark.parametrize("need_weights", [True, False])
def test_multihead_attention_fast_path(matches_cpu, need_weights):
    module = nn.MultiheadAttention(8, 2, batch_first=True)

    def attend(x, mask, pieces):
        nested = torch.nested.nested_tensor(pieces)
        return (
            infer(module, x, x, x, key_padding_mask=mask, need_weights=need_weights),
            infer(module, nested, nested, nested, need_weights=need_weights),
        )

    with record_launches() as launches:
        matches_cpu(attend, torch.randn(3, 5, 8), PADDING, parts())
    assert [launch.op for launch in launches].count("aten::_native_multi_head_attention") == 2

"""`FlopCounterMode` knows operators by name, so it would miss one that stands in for torch's."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode


def count(function, backward):
    with FlopCounterMode(display=False) as counter:
        with torch.inference_mode(not backward):
            output = function()
        if backward:
            torch.utils._pytree.tree_leaves(output)[0].sum().backward()
    return counter.get_total_flops()


@pytest.mark.needs("composed")
@pytest.mark.parametrize("options", [{}, {"is_causal": True}, {"dropout_p": 0.5}], ids=str)
@pytest.mark.parametrize(("backward", "products"), [(False, 2), (True, 7)])
def test_attention_counts_as_cudas_fused_kernels_do(options, backward, products):
    """Their backward computes the scores again, and then four gradients."""
    q, k, v = (torch.ones(2, 3, n, 8, device="openreg", requires_grad=True) for n in (5, 7, 7))
    flops = count(lambda: F.scaled_dot_product_attention(q, k, v, **options), backward)
    assert flops == products * 2 * (2 * 3 * 5 * 7 * 8)


LAYERS = {
    "linear": (lambda: nn.Linear(8, 4), (3, 8)),
    "convolution": (lambda: nn.Conv2d(4, 6, 3), (2, 4, 8, 8)),
    "depthwise": (lambda: nn.Conv2d(4, 4, 3, groups=4), (2, 4, 8, 8)),
    "transposed": (lambda: nn.ConvTranspose1d(4, 2, 3), (2, 4, 8)),
    "lstm": (lambda: nn.LSTM(8, 4, 2), (5, 3, 8)),
    "gru": (lambda: nn.GRU(8, 4), (5, 3, 8)),
    "lstm cell": (lambda: nn.LSTMCell(8, 4), (3, 8)),
    "gru cell": (lambda: nn.GRUCell(8, 4), (3, 8)),
    "transformer": (lambda: nn.TransformerEncoderLayer(8, 2, 16), (5, 3, 8)),
}
RECURRENT = ("lstm", "gru", "lstm cell", "gru cell")


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.needs("composed")) if name in RECURRENT else name
        for name in LAYERS
    ],
)
def test_a_layer_counts_as_on_the_cpu(name, backward):
    make, shape = LAYERS[name]
    layer, x = make(), torch.ones(shape)
    moved, y = copy.deepcopy(layer).to("openreg"), x.to("openreg")
    with sdpa_kernel(SDPBackend.MATH):
        actual = count(lambda: moved(y), backward)
        with torch.backends.mkldnn.flags(enabled=False):  # Its LSTM counts as 0.
            assert actual == count(lambda: layer(x), backward) > 0

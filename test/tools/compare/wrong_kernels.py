"""Plants the wrong kernel that `WRONG_KERNEL` names in the out-of-tree backend that is loaded."""

import os

import torch

LIBRARY = torch.library.Library("aten", "IMPL")


def scaled(factor, index=None):
    def kernel(right, *args, **kwargs):
        result = right(*args, **kwargs)
        (result if index is None else result[index]).mul_(factor)
        return result

    return kernel


def rounds_to_bfloat16(right, *args, **kwargs):
    return right(*args, **kwargs).bfloat16().float()


def ignores_strides(right, a, b):
    return right(a, b.as_strided(b.shape, (b.shape[1], 1)))


def loses_the_last_element(right, *args, **kwargs):
    result = right(*args, **kwargs)
    result.view(-1)[-1] = 0
    return result


def overwrites_its_input(right, x):
    result = right(x)
    x.zero_()
    return result


def drops_repeated_rows(right, grad, indices, rows, *rest):
    result = torch.zeros(rows, grad.shape[-1])
    result[indices.cpu().flatten()] = grad.cpu().flatten(0, -2)
    return result.to(grad.device)


def forgets_to_be_causal(right, query, key, value, bias=None, dropout=0.0, *rest, **kwargs):
    return right(query, key, value, bias, dropout, False, **kwargs)


ATTENTION = "_scaled_dot_product_fused_attention_overrideable"
KERNELS = {
    "mm": ignores_strides,
    "silu": rounds_to_bfloat16,
    "rsqrt": loses_the_last_element,
    "cos": overwrites_its_input,
    "mean.dim": scaled(1.001),
    ATTENTION: forgets_to_be_causal,
    "silu_backward": scaled(1.01),
    "_log_softmax_backward_data": scaled(-1),
    "embedding_dense_backward": drops_repeated_rows,
    f"{ATTENTION}_backward": scaled(0.5, index=1),
    "addcdiv_": scaled(1.001),
}


def plant(name):
    right = torch.library.get_kernel(f"aten::{name}", "PrivateUse1")

    def call(keys, *args, **kwargs):
        return KERNELS[name](lambda *a, **k: right.call_boxed(keys, *a, **k), *args, **kwargs)

    LIBRARY.impl(name, call, "PrivateUse1", with_keyset=True)


for each in os.environ.get("WRONG_KERNEL", "").split():
    plant(each)

"""What of an operator's results has one right answer, and how the CPU computes that."""

import enum
import functools
from typing import Any

import torch
from torch import Tensor

from openreg_tools.reference.calls import Arguments, Signature, tensors_of

# An output goes by its path: `result[1]`, or the name of an argument that is written.
Outputs = dict[str, Any]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OTHER_NAMESPACES = ("c10d", "_c10d", "profiler", "prim", "symm_mem", "_dtensor", "fsdp")
# They compute no values, or leave them unwritten.
_NO_VALUES = _names(
    """empty empty_like empty_permuted empty_strided new_empty new_empty_strided
    _empty_affine_quantized resize_ resize_as_ _resize_output_ set_ record_stream is_pinned
    _pin_memory pin_memory is_set_to _has_compatible_shallow_copy_type _fused_sdp_choice
    _unsafe_view lift_fresh _efficientzerotensor"""
)
# The result depends on a choice of basis, pivots or order. So do some of those in `_HAS_BASIS`.
_NOT_UNIQUE = _names(
    """linalg_eig linalg_eigvals _linalg_eigvals linalg_qr geqrf linalg_lstsq linalg_lu
    linalg_lu_factor_ex linalg_ldl_factor_ex max_unpool2d max_unpool3d _unique _unique2"""
)
_HAS_BASIS = _names("_linalg_eigh _linalg_svd")
# The only results that mean the same on every device. The rest are for the backward kernel.
_MEANINGFUL = {
    **dict.fromkeys(
        _names(
            """_embedding_bag _embedding_bag_forward_only _ctc_loss log_sigmoid_forward
            nll_loss_forward nll_loss2d_forward multilabel_margin_loss_forward
            _batch_norm_with_update _batch_norm_no_update _native_batch_norm_legit_no_training
            _linalg_det _linalg_solve_ex _linalg_eigh"""
        ),
        (0,),
    ),
    "_linalg_slogdet": (0, 1),
    "_linalg_svd": (1,),
}
# Their second result indexes `self`, and may pick any of several equal values.
_SELECTING = _names("sort topk max min median nanmedian kthvalue mode cummax cummin")
_POOLING = {
    "max_pool2d_with_indices": 2,
    "max_pool3d_with_indices": 3,
    "adaptive_max_pool2d": 2,
    "adaptive_max_pool3d": 3,
}


def is_fused_attention(name: str) -> bool:
    return name.startswith("_scaled_dot_product_") and "math" not in name


@functools.cache
def has_values(op: Any) -> bool:
    if not isinstance(op, torch._ops.OpOverload) or op.namespace.startswith(_OTHER_NAMESPACES):
        return False
    schema, name = op._schema, op._schema.name.partition("::")[2]
    is_view = op.is_view or torch.Tag.inplace_view in op.tags
    return bool(schema.returns or schema.is_mutable) and not is_view and name not in _NO_VALUES


def _is_a_choice(signature: Signature, arguments: Arguments) -> bool:
    is_unsorted = signature.name == "topk" and not signature.get(arguments, "sorted")
    return signature.name in _NOT_UNIQUE or is_unsorted


def has_one_answer(signature: Signature, arguments: Arguments) -> bool:
    get = functools.partial(signature.get, arguments)
    if _is_a_choice(signature, arguments):
        return False
    if "dropout_p" in signature.parameters:
        return not get("dropout_p")
    is_random = torch.Tag.nondeterministic_seeded in signature.op.tags
    return not is_random or get("train") is False or get("training") is False


class Freedom(enum.IntEnum):
    """What of a call's results a device may choose, from least to most."""

    NONE = 0
    TIES = 1  # Which of several equal values an index picks, and so where a gradient goes.
    ALL = 2


def _has_ties(signature: Signature, arguments: Arguments) -> bool:
    source, dim = signature.get(arguments, "self"), signature.get(arguments, "dim")
    selects = signature.name in _SELECTING or signature.name == "argsort"
    if not selects or dim is None or signature.get(arguments, "stable") or source.dim() == 0:
        return False
    ordered = source.double().nan_to_num(torch.inf).sort(dim).values.movedim(dim, 0)
    return bool((ordered[1:] == ordered[:-1]).any())


def freedom_of(signature: Signature, arguments: Arguments) -> Freedom:
    """For a caller that sees only what becomes of the results. Randomness is not its concern."""
    get = functools.partial(signature.get, arguments)
    has_basis = signature.name in _HAS_BASIS and bool(get("compute_uv") or get("compute_v"))
    if has_basis or _is_a_choice(signature, arguments):
        return Freedom.ALL
    if writes_an_element_twice(signature, arguments):
        return Freedom.ALL
    return Freedom.TIES if _has_ties(signature, arguments) else Freedom.NONE


def writes_an_element_twice(signature: Signature, arguments: Arguments) -> bool:
    """Either of the values may then stay."""
    name, get = signature.name.strip("_"), functools.partial(signature.get, arguments)
    if (
        get("accumulate")
        or get("reduce")
        or name
        not in ("scatter", "index_put", "index_put_impl", "unsafe_index_put", "index_copy", "put")
    ):
        return False
    counts, index = torch.zeros(get("self").shape), get("index")
    if name == "scatter":
        counts.scatter_add_(get("dim"), index, torch.ones(index.shape))
    elif index is None:
        torch.ops.aten.index_put_(counts, get("indices"), torch.ones(()), True)
    else:
        return bool(index.unique().numel() < index.numel())
    return bool((counts > 1).any())


def _attention(signature: Signature, arguments: Arguments) -> Any:
    """The fused kernels are each device's own, so this is the formula, or its derivative."""
    get = functools.partial(signature.get, arguments)
    query, key, value = (get(name) for name in ("query", "key", "value"))
    bias = get("attn_bias" if "attn_bias" in signature.parameters else "attn_mask")
    dtype = torch.promote_types(query.dtype, torch.float32)
    groups, scale = query.shape[-3] // key.shape[-3], get("scale")
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    q, (k, v) = (
        query.to(dtype),
        (each.to(dtype).repeat_interleave(groups, -3) for each in (key, value)),
    )
    scores = q @ k.mT * scale
    if bias is not None:
        scores += bias
    if get("is_causal"):
        scores.masked_fill_(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -torch.inf)
    weights = torch.ops.aten._safe_softmax(scores, -1)
    if not signature.name.endswith("_backward"):
        return [(weights @ v).to(query.dtype)]
    grad = get(signature.parameters[0]).to(dtype)
    # Fused kernels start from the saved result and a float32 logsumexp. Their roundings show where
    # one weight is near 1, so the reruns on the CPU must have them too.
    totals = scores.logsumexp(-1, keepdim=True)
    weights = weights * (totals - totals.float()).nan_to_num(0).exp()
    expectation = (grad * get("out").to(dtype)).sum(-1, keepdim=True)
    grad_scores = weights * (grad @ v.mT - expectation) * scale
    shared = (
        each.unflatten(-3, (-1, groups)).sum(-3) for each in (grad_scores.mT @ q, weights.mT @ grad)
    )
    return [each.to(query.dtype) for each in (grad_scores @ k, *shared)]


def run_on_cpu(signature: Signature, arguments: Arguments) -> Any:
    if is_fused_attention(signature.name):
        return _attention(signature, arguments)
    if arguments.get("half_to_float"):
        arguments = arguments | {"self": arguments["self"].float(), "half_to_float": False}
    return signature.call(arguments)


def _meaningful(signature: Signature, arguments: Arguments, count: int) -> list[int]:
    get = functools.partial(signature.get, arguments)
    is_evaluating = "batch_norm" in signature.name and get("training") is False
    if is_evaluating or (is_fused_attention(signature.name) and "backward" not in signature.name):
        return [0]
    wanted = get("output_mask") or get("grad_input_mask") or [True] * count
    kept = _MEANINGFUL.get(
        signature.name, range(3 if is_fused_attention(signature.name) else count)
    )
    return [each for each in kept if each >= len(wanted) or wanted[each]]


def outputs_of(signature: Signature, arguments: Arguments, result: Any) -> Outputs:
    """The results that can be compared, and the arguments that the call has written."""
    outputs: Outputs = {}
    for name in signature.written:
        value = arguments.get(name)
        for i, each in enumerate(tensors_of(value)):
            outputs[name if isinstance(value, Tensor) else f"{name}[{i}]"] = each
    written = set(map(id, outputs.values()))
    if isinstance(result, list | tuple):
        results = {
            f"result[{i}]": result[i] for i in _meaningful(signature, arguments, len(result))
        }
    else:
        results = {"result": result}
    for path, value in results.items():
        parts = (
            {f"{path}[{i}]": each for i, each in enumerate(value)}
            if isinstance(value, list)
            else {path: value}
        )
        outputs |= {
            key: each for key, each in parts.items() if each is not None and id(each) not in written
        }
    return outputs


def selected_by(
    signature: Signature, arguments: Arguments, path: str, indices: Tensor
) -> Tensor | None:
    """The values that an output picks, if it is one of indices whose ties may go either way."""
    name, source = signature.name, arguments.get("self")
    if source is None or signature.get(arguments, "stable") or indices.dtype != torch.int64:
        return None
    if name in _POOLING and path in ("result[1]", "indices"):
        source, indices, dim = source.flatten(-_POOLING[name]), indices.flatten(-_POOLING[name]), -1
    elif name == "argsort" or (
        name in _SELECTING and path in ("result[1]", "indices", "max_values", "min_indices")
    ):
        dim = signature.get(arguments, "dim")
        indices = indices if indices.dim() == source.dim() else indices.unsqueeze(dim)
    else:
        return None
    is_valid = source.dim() > 0 and bool(((indices >= 0) & (indices < source.shape[dim])).all())
    return source.gather(dim, indices) if is_valid else None

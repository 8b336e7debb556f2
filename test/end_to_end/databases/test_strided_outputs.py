"""What an operator writes to `out=`, or in place, is its result, whatever the strides.

Some of the CPU's kernels get this wrong, so the reference is the functional form.
"""

import collections
import functools

import pytest
import torch
from openreg_tools.check.comparison import with_backward
from openreg_tools.check.databases import forms
from openreg_tools.check.databases.sources import OPERATORS, cpu_dtypes, pick, samples_of
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Of deprecated samples.

aten = torch.ops.aten
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def inputs_of(op):
    return [(each.name, str(each.type)) for each in op._schema.arguments if not each.is_out]


def names_of_outs(op):
    return [each.name for each in op._schema.arguments if each.is_out]


@functools.cache
def writing_forms(op):
    """The `out=` and in-place overloads that take what the functional `op` takes."""
    name = op.overloadpacket.__name__
    # A few functional forms are private, beside a public `out=`.
    names = dict.fromkeys((name, f"{name}_", name.removeprefix("_")))
    packets = [getattr(aten, each) for each in names if hasattr(aten, each)]
    overloads = [getattr(packet, each) for packet in packets for each in packet.overloads()]
    return [
        each
        for each in overloads
        if inputs_of(each) == inputs_of(op)
        and (names_of_outs(each) or each.overloadpacket.__name__ == f"{name}_")
        and torch.Tag.inplace_view not in each.tags
    ]


def channels_last(x):
    return x.clone(memory_format=CHANNELS_LAST.get(x.dim(), torch.contiguous_format))


def with_gaps(x):
    return torch.stack([x, x], -1)[..., 1]


def transposed(x):
    order = list(range(x.dim()))[::-1]
    return x.permute(order).clone(memory_format=torch.contiguous_format).permute(order)


def contiguous(x):
    return x.clone(memory_format=torch.contiguous_format)


def wrong_forms(op, args, kwargs):
    """Yields each form and layout of one call that gives another result, or else `None`."""

    def arguments(layout):
        return tree_map_only(torch.Tensor, lambda x: layout(x.to("openreg")), (args, kwargs))

    for given in (contiguous, channels_last):
        fresh_args, fresh_kwargs = arguments(given)
        try:
            expected = tree_leaves(op(*fresh_args, **fresh_kwargs))
        except RuntimeError:  # A few backward kernels take only their forward's layout.
            continue
        for form in writing_forms(op):
            names = names_of_outs(form)
            if len(names or [0]) != len(expected):
                continue
            for layout in (with_gaps, transposed, channels_last, contiguous):
                (first, *rest), options = arguments(given)
                outs = [layout(torch.full_like(x, 1)) for x in expected] if names else []
                first = first if names else layout(first)
                try:
                    written = form(first, *rest, **options, **dict(zip(names, outs, strict=True)))
                except RuntimeError:  # A refusal is no wrong value.
                    continue
                agree = all(
                    torch.allclose(a.cpu().to(b.dtype), b.cpu(), 1e-3, 1e-3, equal_nan=True)
                    for a, b in zip(tree_leaves(written), expected, strict=True)
                )
                yield None if agree else f"{form}, {given.__name__} into {layout.__name__}"


class Recorder(TorchDispatchMode):
    """Notes a few calls of each operator that has one answer and another form to write it."""

    def __init__(self):
        super().__init__()
        self.calls = collections.defaultdict(list)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        leaves = [x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)]
        is_dense = all(x.layout == torch.strided for x in leaves)
        copies = tree_map_only(torch.Tensor, lambda x: x.detach().clone(), (args, kwargs or {}))
        result = op(*args, **kwargs or {})
        results = tree_leaves(result)
        if (
            op.namespace == "aten"
            and not names_of_outs(op)
            and leaves
            and is_dense
            and results
            and all(torch.is_tensor(x) and x.layout == torch.strided for x in results)
            and results[0].numel() > 1
            and torch.Tag.nondeterministic_seeded not in op.tags
            # The first two have unwritten elements, and the last reads its input's strides.
            and not any(word in op.name() for word in ("empty", "_ctc_loss", "as_strided"))
            and "device" not in copies[1]
            and writing_forms(op)
        ):
            self.calls[op].append(copies)
        return result


def verdicts_for(info, count):
    recorder = Recorder()
    for index, sample in enumerate(pick(samples_of(info, cpu_dtypes(info)[0]), count, info.name)):
        call = forms.functional(info, sample, index)
        with recorder:
            with_backward(call.function)(*call.args, **call.kwargs)
    return [
        verdict
        for op, calls in recorder.calls.items()
        for call in pick(calls, count, op.name())
        for verdict in wrong_forms(op, *call)
    ]


def assert_right(verdicts):
    assert verdicts
    wrong = sorted(set(filter(None, verdicts)))
    assert not wrong, "\n".join(wrong)


KNOWN = ("narrow_copy", "nn.functional.avg_pool3d", "nn.functional.gelu", "log_softmax", "tril")


@pytest.mark.parametrize("name", KNOWN)
@pytest.mark.usefixtures("fallback")
def test_some_that_the_cpu_gets_wrong(name):
    assert_right(verdicts_for(next(op for op in OPERATORS if op.full_name == name), 8))


@pytest.mark.full
@pytest.mark.parametrize("part", range(8))
def test_all_that_opinfo_reaches(part):
    assert_right([verdict for info in OPERATORS[part::8] for verdict in verdicts_for(info, 12)])


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


IMAGE, VOLUME = random(2, 3, 6, 5), random(2, 3, 4, 6, 5)
UNSAMPLED = {
    aten._addmm_activation.default: (random(5), random(4, 3), random(3, 5)),
    aten._adaptive_avg_pool3d_backward.default: (random(2, 3, 2, 3, 2), VOLUME),
    aten._convert_indices_from_coo_to_csr.default: (torch.tensor([0, 0, 1, 3]), 5),
    aten._int_mm.default: (random(24, 8).mul(9).char(), random(8, 16).mul(9).char()),
    aten._logcumsumexp.default: (IMAGE, 2),
    aten._slow_conv2d_forward.default: (IMAGE, random(4, 3, 2, 2), [2, 2], None, [1, 1], [0, 0]),
    aten._upsample_bicubic2d_aa.default: (IMAGE, [3, 4], False),
    aten._upsample_bicubic2d_aa_backward.default: (IMAGE, [6, 5], [2, 3, 8, 9], False),
    aten.adaptive_avg_pool2d.default: (IMAGE, [3, 2]),
    aten.adaptive_avg_pool3d.default: (VOLUME, [2, 3, 2]),
    aten.slow_conv3d_forward.default: (
        VOLUME,
        random(4, 3, 2, 2, 2),
        [2, 2, 2],
        None,
        [1, 1, 1],
        [0, 0, 0],
    ),
    aten.slow_conv_transpose2d.default: (IMAGE, random(3, 4, 2, 2), [2, 2]),
    aten.slow_conv_transpose3d.default: (VOLUME, random(3, 4, 2, 2, 2), [2, 2, 2]),
}


@pytest.mark.parametrize("op", UNSAMPLED, ids=str)
def test_those_that_no_sample_reaches(op):
    assert_right(list(wrong_forms(op, UNSAMPLED[op], {})))

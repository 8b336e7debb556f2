"""Sparse COO and the compressed layouts."""

import copy
import io
import unittest
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn

pytestmark = [
    pytest.mark.filterwarnings("ignore:Sparse ... tensor support is in beta"),
    pytest.mark.filterwarnings("ignore:Sparse invariant checks"),
]

COO, CSR, CSC = torch.sparse_coo, torch.sparse_csr, torch.sparse_csc
BSR, BSC = torch.sparse_bsr, torch.sparse_bsc
LAYOUTS = [COO, CSR, CSC, BSR, BSC]


def sparsify(x, layout):
    return x.to_sparse(layout=layout, blocksize=(2, 2) if layout in (BSR, BSC) else None)


def holes(*shape):
    return torch.randn(shape).relu()


def values_of(x):
    return x._values() if x.layout == COO else x.values()


def reloaded(x, **options):
    buffer = io.BytesIO()
    torch.save(x, buffer)
    buffer.seek(0)
    return torch.load(buffer, **options)


def write_through_values(s, _):
    values_of(s).mul_(2)
    return s


# Each takes a sparse and a dense matrix.
EVERY_LAYOUT = {
    "to_dense": lambda s, _: s.to_dense(),
    "to_coo": lambda s, _: s.to_sparse(layout=COO),
    "from_dense": lambda s, d: sparsify(d.relu(), s.layout),
    "clone": lambda s, _: s.clone(),
    "cast": lambda s, _: s.double(),
    "transpose": lambda s, _: s.t(),
    "scale": lambda s, _: s * 2,
    "scale_in_place": lambda s, _: s.mul_(2),
    "unary_in_place": lambda s, _: s.sin_(),
    "zero": lambda s, _: s.zero_(),
    "zeros_like": lambda s, _: torch.zeros_like(s),
    "copy": lambda s, _: torch.empty_like(s).copy_(s),
    "write_through_values": write_through_values,
    "select": lambda s, _: s.select(0, 1),
    "mask": lambda s, d: d.sparse_mask(s),
    "count": lambda s, _: s._nnz(),
    "deepcopy": lambda s, _: copy.deepcopy(s) if s.layout == COO else s.clone(),
    "save": lambda s, _: reloaded(s),
    "round_trip": lambda s, _: s.cpu().to(s.device),
}

# Differentiated as well.
SOME_LAYOUTS = {
    "to_dense": (LAYOUTS, lambda s, _: s.to_dense()),
    "mm": ([COO, CSR, CSC], lambda s, d: s @ d),
    "sparse_mm": ([COO, CSR], torch.sparse.mm),
    "addmm": ([COO, CSR], lambda s, d: torch.sparse.addmm(d, s, d, beta=2)),
    "mm_with_max": ([CSR], lambda s, d: torch.sparse.mm(s, d, "amax")),
    "sparse_by_sparse": ([COO], lambda s, _: torch.sparse.mm(s, s)),
    "sampled_addmm": ([CSR], lambda s, d: torch.sparse.sampled_addmm(s, d, d)),
    "add_dense": ([COO], lambda s, d: d + s),
    "add_sparse": ([COO], lambda s, _: s + s.t()),
    "mul_dense": ([COO], lambda s, d: s * d),
    "sum": ([COO], lambda s, _: torch.sparse.sum(s, 1)),
    "softmax": ([COO], lambda s, _: torch.sparse.softmax(s, 1)),
    "log_softmax": ([COO], lambda s, _: torch.sparse.log_softmax(s, 0)),
    "values": ([COO, CSR], lambda s, _: s.values() * 2),
}

COO_ONLY = {
    "coalesce": lambda s, _: torch.cat([s, s]).coalesce(),
    "add_in_place": lambda s, _: s.add_(s.t()),
    "add_to_dense": lambda s, d: d.add_(s),
    "add_out": lambda s, _: torch.add(s, s.t(), out=torch.empty_like(s)),
    "index_select": lambda s, _: s.index_select(1, torch.tensor([3, 0], device=s.device)),
    "stack": lambda s, _: torch.stack([s, s]),
    "transpose_in_place": lambda s, _: s.t_(),
    "resize": lambda s, _: s.sparse_resize_((6, 6), 2, 0),
    "hybrid": lambda _, d: d.to_sparse(1),
    "bmm": lambda s, d: torch.bmm(s.unsqueeze(0), d.unsqueeze(0)),
    "hspmm": torch.hspmm,
    "sspaddmm": lambda s, d: torch.sspaddmm(s, s, d),
    "any": lambda s, _: s.bool().any(),
}


@pytest.mark.parametrize("name", EVERY_LAYOUT)
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_values(matches_cpu, layout, name):
    matches_cpu(EVERY_LAYOUT[name], sparsify(holes(4, 4), layout), torch.randn(4, 4))


@pytest.mark.parametrize("name", COO_ONLY)
def test_coo_values(matches_cpu, name):
    matches_cpu(COO_ONLY[name], holes(4, 4).to_sparse(), torch.randn(4, 4))


@pytest.mark.parametrize(
    ("name", "layout"),
    [(name, layout) for name, (layouts, _) in SOME_LAYOUTS.items() for layout in layouts],
    ids=str,
)
def test_gradients(matches_cpu, name, layout):
    sparse = sparsify(holes(4, 4), layout).requires_grad_()
    matches_cpu(SOME_LAYOUTS[name][1], sparse, torch.randn(4, 4, requires_grad=True))


@pytest.mark.parametrize("checked", [True, False])
def test_constructors(matches_cpu, checked):
    def build(values):
        options = {"device": values.device, "check_invariants": checked}
        rows = torch.tensor([[0, 2, 0], [1, 0, 1]], device=values.device)
        return (
            torch.sparse_coo_tensor(rows, values, **options),
            torch.sparse_csr_tensor([0, 2, 3], [0, 1, 1], values.detach(), **options),
            torch.sparse_csc_tensor([0, 2, 3], [0, 1, 1], [1.0, 2.0, 3.0], (2, 2), **options),
            torch.zeros(2, 3, layout=COO, device=values.device),
            torch.zeros(2, 3, layout=CSR, device=values.device),
        )

    matches_cpu(build, torch.randn(3, requires_grad=True))


@pytest.mark.parametrize("layout", [COO, CSR], ids=str)
def test_out(matches_cpu, layout):
    matches_cpu(lambda s: torch.sin(s, out=torch.empty_like(s)), sparsify(holes(4, 4), layout))


def test_a_claim_to_be_coalesced_is_checked(fallback):
    options = {"device": "openreg", "is_coalesced": True, "check_invariants": True}
    torch.sparse_coo_tensor([[0, 1], [2, 0]], [1.0, 2.0], **options)
    with pytest.raises(RuntimeError, match="cannot set is_coalesced"):
        torch.sparse_coo_tensor([[1, 0], [0, 2]], [1.0, 2.0], **options)


def test_invariants_are_checked(fallback):
    with pytest.raises(RuntimeError, match="size is inconsistent with indices"):
        torch.sparse_coo_tensor([[5]], [1.0], (2,), device="openreg", check_invariants=True)


# Loading a COO tensor checks its claim to be coalesced.
@pytest.mark.parametrize("layout", [COO, CSR, CSC, BSR, BSC], ids=str)
def test_moves(fallback, layout):
    host = sparsify(holes(4, 4), layout)
    moved = host.to("openreg:0").to("openreg:1")
    assert moved.device == values_of(moved).device == torch.device("openreg:1")
    assert "device='openreg:1'" in repr(moved)
    torch.testing.assert_close(moved.cpu(), host)
    torch.testing.assert_close(reloaded(moved, map_location="cpu"), host)
    torch.testing.assert_close(reloaded(host, map_location="openreg:1"), moved)
    torch.testing.assert_close(torch.empty_like(host).copy_(moved), host)


@pytest.mark.parametrize("layout", [COO, CSR], ids=str)
def test_a_module_with_a_sparse_parameter_moves(fallback, layout):
    host = sparsify(holes(4, 4), layout)
    module = nn.ParameterList([host.clone()])
    for device in "openreg:1", "openreg:0", "cpu":
        assert module.to(device)[0].device == torch.device(device)
        torch.testing.assert_close(module[0].to_dense().cpu(), host.to_dense())


@pytest.mark.parametrize("layout", [COO, CSR], ids=str)
@pytest.mark.parametrize("other", ["cpu", "openreg:1"])
def test_mixing_is_refused(fallback, layout, other):
    sparse, dense = sparsify(holes(4, 4), layout), torch.ones(4, 4)
    with pytest.raises(RuntimeError, match="same device"):
        sparse.to("openreg:0") @ dense.to(other)
    with pytest.raises(RuntimeError, match="same device"):
        sparse.to(other) @ dense.to("openreg:0")


@pytest.mark.parametrize(
    "optimizer", [torch.optim.SGD, torch.optim.SparseAdam, torch.optim.Adagrad]
)
@pytest.mark.parametrize("lookup", [F.embedding, F.embedding_bag])
def test_training_with_sparse_gradients(matches_cpu, lookup, optimizer):
    def train(table, indices):
        table = nn.Parameter(table)
        step = optimizer([table], lr=0.1).step
        for _ in range(2):  # The second pass accumulates.
            lookup(indices, table, sparse=True).square().sum().backward()
            step()
        return table.detach(), table.grad

    matches_cpu(train, torch.randn(6, 3), torch.tensor([[1, 4, 1], [0, 4, 5]]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64, torch.int64], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_opinfo_samples(matches_cpu, layout, dtype):
    # Imported here because it takes seconds.
    from torch.testing._internal.common_methods_invocations import op_db

    compared = 0
    for op in op_db:
        if not op.supports_sparse_layout(layout) or dtype not in op.supported_dtypes("cpu"):
            continue
        for sample in sparse_samples(op, layout, dtype):
            try:
                compared += matches_cpu(
                    lambda x, args, kwargs, op=op: call(op, x, args, kwargs),
                    sample.input,
                    sample.args,
                    sample.kwargs,
                    cpu_may_fail=True,
                )
            except Exception as error:
                error.add_note(f"In {op.full_name}, with {sample.summary()}")
                raise
    assert compared > 100


def call(op, x, args, kwargs):
    if "device" in kwargs:
        kwargs = kwargs | {"device": x.device}
    result = op(x, *args, **kwargs)
    return torch.zeros_like(result) if "empty" in op.name else result


def sparse_samples(op, layout, dtype):
    """OpInfo's own, or else its dense ones made sparse."""
    try:
        yield from op.sample_inputs_sparse(layout, "cpu", dtype)
    except (NotImplementedError, unittest.SkipTest):
        for sample in op.sample_inputs("cpu", dtype):
            x = sample.input
            if isinstance(x, torch.Tensor) and x.layout == torch.strided and x.dim() == 2:
                blocksize = (1, 1) if layout in (BSR, BSC) else None
                sample.input = x.to_sparse(layout=layout, blocksize=blocksize)
                yield sample


@pytest.mark.needs("compat")
def test_a_moved_sparse_parameter_stays_tied_and_with_its_optimizer():
    host = sparsify(holes(4, 4), COO)
    weight = nn.Parameter(host.clone())
    weight.grad, weight.note = host.clone(), "kept"
    module = nn.ModuleList([nn.ParameterList([weight]) for _ in range(2)])
    optimizer = torch.optim.SGD(module.parameters(), lr=0.5)
    module.to("openreg:1")
    assert module[0][0] is module[1][0] is weight
    assert (type(weight), weight.note, weight.grad.device) == (nn.Parameter, "kept", weight.device)
    optimizer.step()
    assert weight.device == torch.device("openreg:1")
    torch.testing.assert_close(module.cpu()[1][0].to_dense(), host.to_dense() / 2)


@pytest.mark.needs("compat")
def test_a_moved_sparse_parameter_keeps_its_hooks_whatever_refers_to_it():
    module = nn.ParameterList([sparsify(holes(4, 4), COO)])
    weight, seen = module[0], []
    reference = weakref.ref(weight)
    weight.register_hook(lambda grad: seen.append(grad.device.type))
    loss = torch.sparse.sum(weight)
    loss.backward()
    module.to("openreg")
    weight.register_hook(lambda grad: seen.append("later"))
    torch.sparse.sum(module[0]).backward()
    assert seen == ["cpu", "openreg", "later"]
    assert reference() is module[0]
    assert module.cpu().to("meta")[0] is not weight  # As without openreg.

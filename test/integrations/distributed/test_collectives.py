"""Every collective gives exact values. Inputs are small integers, so no order of sums rounds."""

import functools
import itertools
import math

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp

pytestmark = pytest.mark.ranks(2, 4)

DEVICE = "openreg"
KINDS = [
    (torch.float32, (2, 3)),
    (torch.bfloat16, (5,)),
    (torch.float16, (3,)),
    (torch.float64, (1,)),
    (torch.int64, (2, 2)),
    (torch.uint8, (7,)),
    (torch.bool, (9,)),
    (torch.float32, (0,)),
    (torch.bfloat16, (2, 0, 3)),
]
COMBINE = {
    "SUM": torch.add,
    "AVG": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
}
REDUCTIONS = [
    (op, *kind) for op in COMBINE for kind in KINDS if (op, kind[0]) != ("AVG", torch.bool)
]


def values(key, dtype=torch.float32, shape=(3,)):
    """A CPU tensor that any rank can make again."""
    generator = torch.Generator().manual_seed(key)
    return torch.randint(2 if dtype is torch.bool else 4, shape, generator=generator).to(dtype)


def own(*args):
    return values(*args).to(DEVICE)


def blank(dtype=torch.float32, shape=(3,)):
    return torch.empty(shape, dtype=dtype, device=DEVICE)


def reduced(op, tensors):
    total = functools.reduce(COMBINE[op], tensors)
    if op == "AVG":
        return total.div(len(tensors), rounding_mode=None if total.is_floating_point() else "trunc")
    return total


def check(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_device=False)


def test_is_the_default_backend(rank, size):
    assert dist.get_backend_config() == "openreg:occl"
    assert dist.get_default_backend_for_device(DEVICE) == "occl"
    assert (dist.get_rank(), dist.get_world_size()) == (rank, size)


def test_broadcast(rank, size):
    moved_only = [(torch.float8_e4m3fn, (4,)), (torch.complex64, (2,)), (torch.int32, ())]
    for root, kind in itertools.product((0, size - 1), KINDS + moved_only):
        tensor = own(rank, *kind) if rank == root else blank(*kind)
        dist.broadcast(tensor, root)
        check(tensor, values(root, *kind))


def test_all_reduce(rank, size):
    for op, *kind in [*REDUCTIONS, ("SUM", torch.complex64, (2,)), ("SUM", torch.int8, ())]:
        tensor = own(rank, *kind)
        dist.all_reduce(tensor, getattr(ReduceOp, op))
        check(tensor, reduced(op, [values(r, *kind) for r in range(size)]))


def test_all_reduce_of_many_segments(rank, size):
    kind = (torch.float32, (1_000_003,))
    tensor = own(rank, *kind)
    dist.all_reduce(tensor)
    check(tensor, sum(values(r, *kind) for r in range(size)))


def test_average_of_halves_does_not_overflow(rank, size):
    tensor = torch.full((2,), 49152, dtype=torch.float16, device=DEVICE)
    dist.all_reduce(tensor, ReduceOp.AVG)
    assert tensor.tolist() == [49152, 49152]


def test_premultiplied_sum(rank, size):
    expected = sum((r + 2) * values(r, torch.float32, (size,)) for r in range(size))
    for factor in (rank + 2.0, torch.tensor([rank + 2.0], device=DEVICE)):
        op = dist._make_nccl_premul_sum(factor)
        tensor, shard = own(rank, torch.float32, (size,)), blank(shape=(1,))
        dist.reduce_scatter_tensor(shard, tensor, op)
        dist.all_reduce(tensor, op)
        check(shard[0], expected[rank])
        check(tensor, expected)


def test_reduce_changes_only_the_root(rank, size):
    root = size - 1
    for op, *kind in REDUCTIONS:
        tensor = own(rank, *kind)
        dist.reduce(tensor, root, getattr(ReduceOp, op))
        everyone = [values(r, *kind) for r in range(size)]
        check(tensor, reduced(op, everyone) if rank == root else everyone[rank])


def test_all_gather(rank, size):
    for dtype, shape in KINDS:
        expected = [values(r, dtype, shape) for r in range(size)]
        outputs = [blank(dtype, shape) for _ in range(size)]
        dist.all_gather(outputs, own(rank, dtype, shape))
        check(outputs, expected)
        stacked = blank(dtype, (size, *shape))
        dist.all_gather_into_tensor(stacked, own(rank, dtype, shape))
        check(stacked, torch.stack(expected))


def test_all_gather_of_uneven_sizes(rank, size):
    outputs = [blank(shape=(r, 2)) for r in range(size)]
    dist.all_gather(outputs, own(rank, torch.float32, (rank, 2)))
    check(outputs, [values(r, torch.float32, (r, 2)) for r in range(size)])


def test_lists_may_hold_columns(rank, size):
    matrix = blank(shape=(3, size))
    dist.all_gather(list(matrix.unbind(1)), own(rank))
    check(matrix, torch.stack([values(r) for r in range(size)], 1))
    shard = blank()
    dist.reduce_scatter(shard, list(matrix.unbind(1)))
    check(shard, size * values(rank))


def test_channels_last(rank, size):
    kind = (torch.float32, (2, 3, 2, 2))
    tensor = own(rank, *kind).contiguous(memory_format=torch.channels_last)
    outputs = [torch.empty_like(tensor) for _ in range(size)]
    dist.all_gather(outputs, tensor)
    dist.all_reduce(tensor)
    check(outputs, [values(r, *kind) for r in range(size)])
    check(tensor, sum(values(r, *kind) for r in range(size)))


def test_in_place_on_a_shard(rank, size):
    whole = blank(shape=(size, 3))
    whole[rank] = own(rank)
    dist.all_gather_into_tensor(whole, whole[rank])
    check(whole, torch.stack([values(r) for r in range(size)]))
    dist.reduce_scatter_tensor(whole[rank], whole)
    check(whole[rank], size * values(rank))
    whole = torch.arange(size, device=DEVICE) + 10 * rank
    dist.all_to_all_single(whole, whole)
    check(whole, torch.arange(size) * 10 + rank)


def test_outputs_may_overlap_inputs(rank, size):
    kind = (torch.float32, (1 << 21,))  # More than a socket takes at once.
    parts = [own(10 * rank + r, *kind) for r in range(size)]
    dist.all_to_all(parts[::-1], parts)
    check(parts[::-1], [values(10 * r + rank, *kind) for r in range(size)])
    parts[0].copy_(own(rank, *kind))
    dist.all_gather(parts, parts[0])
    check(parts, [values(r, *kind) for r in range(size)])
    dist.scatter(parts[1], parts if rank == 0 else None, 0)
    check(parts[1], values(rank, *kind))


def test_reduce_scatter(rank, size):
    for op, *kind in REDUCTIONS:
        inputs = [own(10 * rank + r, *kind) for r in range(size)]
        expected = reduced(op, [values(10 * r + rank, *kind) for r in range(size)])
        from_list, from_tensor = blank(*kind), blank(*kind)
        dist.reduce_scatter(from_list, inputs, getattr(ReduceOp, op))
        dist.reduce_scatter_tensor(from_tensor, torch.stack(inputs), getattr(ReduceOp, op))
        check([from_list, from_tensor], [expected, expected])
        check(inputs, [values(10 * rank + r, *kind) for r in range(size)])


def test_reduce_scatter_of_uneven_sizes(rank, size):
    shard = blank(shape=(rank,))
    dist.reduce_scatter(shard, [own(rank, torch.float32, (r,)) for r in range(size)])
    check(shard, sum(values(r, torch.float32, (rank,)) for r in range(size)))


@pytest.mark.parametrize("device", [None, torch.device(DEVICE)])
def test_coalesced(rank, size, device):
    sums = [own(rank, *kind) for kind in KINDS]
    gathered = [blank(dtype, (size, *shape)) for dtype, shape in KINDS]
    shards = [blank(*kind) for kind in KINDS]
    with dist._coalescing_manager(device=device):
        for output, tensor in zip(gathered, sums, strict=True):
            dist.all_gather_into_tensor(output, tensor)
    with dist._coalescing_manager(device=device, async_ops=True) as manager:
        for tensor in sums:
            dist.all_reduce(tensor)
    manager.wait()
    with dist._coalescing_manager(device=device):
        for output, tensor in zip(shards, gathered, strict=True):
            dist.reduce_scatter_tensor(output, tensor)
    everyone = [[values(r, *kind) for r in range(size)] for kind in KINDS]
    check(gathered, [torch.stack(each) for each in everyone])
    check(sums, [reduced("SUM", each) for each in everyone])
    check(shards, [reduced("SUM", [each[rank]] * size) for each in everyone])


def test_coalesced_lists(rank, size):
    shapes = [(2,), (0,), (1, 3)]
    outputs = [[blank(shape=shape) for shape in shapes] for _ in range(size)]
    with pytest.warns(FutureWarning):
        dist.all_gather_coalesced(outputs, [own(rank, torch.float32, shape) for shape in shapes])
    check(outputs, [[values(r, torch.float32, shape) for shape in shapes] for r in range(size)])


def test_all_to_all(rank, size):
    for dtype, shape in KINDS:

        def part(source, target, rows=None, dtype=dtype, shape=shape):
            rows = (source + 2 * target) % 3 if rows is None else rows
            return values(10 * source + target, dtype, (rows, *shape))

        inputs = [part(rank, r).to(DEVICE) for r in range(size)]
        expected = [part(r, rank) for r in range(size)]
        outputs = [blank(dtype, each.shape) for each in expected]
        dist.all_to_all(outputs, inputs)
        check(outputs, expected)

        joined = blank(dtype, torch.cat(expected).shape)
        splits = [[len(each) for each in side] for side in (expected, inputs)]
        dist.all_to_all_single(joined, torch.cat(inputs), *splits)
        check(joined, torch.cat(expected))

        even = blank(dtype, (size, *shape))
        dist.all_to_all_single(even, torch.cat([part(rank, r, 1) for r in range(size)]).to(DEVICE))
        check(even, torch.cat([part(r, rank, 1) for r in range(size)]))


def test_gather_and_scatter(rank, size):
    root = 1
    for kind in KINDS:
        outputs = [blank(*kind) for _ in range(size)] if rank == root else None
        dist.gather(own(rank, *kind), outputs, root)
        if rank == root:
            check(outputs, [values(r, *kind) for r in range(size)])
        back = blank(*kind)
        dist.scatter(back, outputs and outputs[::-1], root)
        check(back, values(size - 1 - rank, *kind))


@pytest.mark.skipif(not hasattr(dist, "gather_into_tensor"), reason="This torch lacks it")
def test_gather_into_tensor(rank, size):
    output = blank(shape=(size, 3)) if rank == 1 else None
    dist.gather_into_tensor(own(rank), output, 1)
    if rank == 1:
        check(output, torch.stack([values(r) for r in range(size)]))


def test_send_and_receive(rank, size):
    for kind in KINDS:
        if rank % 2 == 0:
            dist.send(own(rank, *kind), rank + 1)
        else:
            tensor = blank(*kind)
            assert dist.recv(tensor, rank - 1) == rank - 1
            check(tensor, values(rank - 1, *kind))


def test_messages_keep_their_order_in_both_directions(rank, size):
    peer = rank ^ 1
    received = [blank() for _ in range(5)]
    works = [dist.isend(own(10 * rank + i), peer) for i in range(5)]
    works += [dist.irecv(tensor, peer) for tensor in received]
    for work in works:
        work.wait()
    check(received, [values(10 * peer + i) for i in range(5)])


def test_batch_isend_irecv(rank, size):
    for kind, hops in itertools.product(KINDS, (0, 1)):
        source, received = (rank - hops) % size, blank(*kind)
        (work,) = dist.batch_isend_irecv(
            [
                dist.P2POp(dist.irecv, received, source),
                dist.P2POp(dist.isend, own(rank, *kind), (rank + hops) % size),
            ]
        )
        work.get_future().wait() if kind[0] is torch.bool else work.wait()
        check(received, values(source, *kind))


def test_barrier_waits_for_every_rank(rank, size, tmp_path):
    for turn, options in enumerate([{}, {"device_ids": [rank]}, {"async_op": True}]):
        (tmp_path / f"{turn}-{rank}").touch()
        if work := dist.barrier(**options):
            work.wait()
        assert len(list(tmp_path.glob(f"{turn}-*"))) == size


def test_objects(rank, size):
    def thing(r):
        return {"rank": r, "text": "x" * 100 * r}

    everyone = [thing(r) for r in range(size)]
    gathered = [None] * size
    dist.all_gather_object(gathered, thing(rank))
    assert gathered == everyone
    gathered = [None] * size if rank == 0 else None
    dist.gather_object(thing(rank), gathered)
    assert gathered == (everyone if rank == 0 else None)
    box = [thing(rank), rank]
    dist.broadcast_object_list(box, 1)
    assert box == [thing(1), 1]
    dist.scatter_object_list(box, gathered)
    assert box[0] == thing(rank)
    if rank == 0:
        dist.send_object_list([math.pi], 1)
    elif rank == 1:
        box = [None]
        dist.recv_object_list(box, 0)
        assert box == [math.pi]


def test_functional(rank, size):
    group, kind = dist.group.WORLD, (torch.float32, (size, 2))
    everyone = [values(r, *kind) for r in range(size)]
    tensor = own(rank, *kind)
    results = [
        functional.all_reduce(tensor, "avg", group),
        functional.broadcast(tensor, 1, group),
        functional.all_gather_tensor(tensor, 1, group),
        functional.reduce_scatter_tensor(tensor, "sum", 0, group),
        functional.all_to_all_single(tensor, None, None, group),
        *functional.all_reduce_coalesced([tensor, tensor[0]], "max", group),
    ]
    largest = reduced("MAX", everyone)
    expected = [
        reduced("AVG", everyone),
        everyone[1],
        torch.cat(everyone, 1),
        sum(everyone)[rank : rank + 1],
        torch.stack([each[rank] for each in everyone]),
        largest,
        largest[0],
    ]
    check([each + 0 for each in results], expected)


def test_gradient_of_a_functional_collective(rank, size):
    tensor = own(rank).requires_grad_()
    gathered = functional.all_gather_tensor_autograd(tensor, 0, dist.group.WORLD)
    (gathered * own(rank, torch.float32, (3 * size,))).sum().backward()
    weights = sum(values(r, torch.float32, (3 * size,)) for r in range(size))
    check(tensor.grad, weights.chunk(size)[rank])


def test_subgroups(rank, size):
    members = [list(range(start, size, 2)) for start in (0, 1)]
    group = [dist.new_group(each) for each in members][rank % 2]
    part, whole = own(rank), own(rank)
    works = [
        dist.all_reduce(part, group=group, async_op=True),
        dist.all_reduce(whole, async_op=True),
    ]
    for work in works:
        work.wait()
    check(part, sum(values(r) for r in members[rank % 2]))
    check(whole, sum(values(r) for r in range(size)))


@pytest.mark.ranks(4)
def test_split_groups(rank, size):
    members = [[0, 2], [1, 3]]
    half = dist.split_group(split_ranks=members)
    assert dist.get_process_group_ranks(half) == members[rank % 2]
    dist.all_reduce(part := own(rank), group=half)
    check(part, sum(values(r) for r in members[rank % 2]))

    most = dist.split_group(split_ranks=[[1, 2, 3]])
    if rank == 0:
        assert most in (None, dist.GroupMember.NON_GROUP_MEMBER)
        return
    pair = dist.split_group(most, [[0], [1, 2]])  # By the parent's ranks.
    dist.all_reduce(part := own(rank), group=pair)
    check(part, values(1) if rank == 1 else values(2) + values(3))


@pytest.mark.ranks(4)
def test_subgroups_of_a_group_that_is_bound_to_a_device(rank, size):
    """torch then splits for a mesh, and would have the ranks outside a `new_group` take part."""
    dist.group.WORLD.bound_device_id = torch.device(DEVICE, rank)
    mesh = dist.init_device_mesh(DEVICE, (2, 2))
    dist.all_reduce(part := own(rank), group=mesh.get_group(0))
    check(part, values(rank % 2) + values(rank % 2 + 2))
    first_two = dist.new_group([0, 1])
    if rank < 2:
        dist.all_reduce(part := own(rank), group=first_two)
        check(part, values(0) + values(1))


def test_beside_gloo_for_the_cpu(rank, size):
    group = dist.new_group(backend="cpu:gloo,openreg:occl")
    tensors = [values(rank), own(rank)]
    for tensor in tensors:
        dist.all_reduce(tensor, group=group)
    check(tensors, [sum(values(r) for r in range(size))] * 2)


def test_in_inference_mode_and_on_another_device(rank, size):
    for index in (rank, (rank + 1) % size):
        with torch.inference_mode():
            tensor = values(rank).to(f"{DEVICE}:{index}")
            dist.all_reduce(tensor, ReduceOp.AVG)
        check(tensor, reduced("AVG", [values(r) for r in range(size)]))


@pytest.mark.needs("inductor")
@pytest.mark.ranks(2)
def test_in_a_compiled_function(rank, size):
    def function(x):
        return functional.all_reduce(x * 2, "sum", dist.group.WORLD) + 1

    compiled = torch.compile(function, fullgraph=True)
    check(compiled(own(rank)), 2 * sum(values(r) for r in range(size)) + 1)

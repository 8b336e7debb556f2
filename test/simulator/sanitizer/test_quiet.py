"""Correct programs, which the sanitizer must leave alone."""

import threading

import pytest
import torch
from torch import nn

DEVICE = "openreg"
Stream, stream, current = torch.openreg.Stream, torch.openreg.stream, torch.openreg.current_stream


pytestmark = pytest.mark.usefixtures("fallback", "sanitized")


def on_two_streams(first, second):
    sides = [Stream(), Stream()]
    for side, work in zip(sides, (first, second), strict=True):
        side.wait_stream(current())
        with stream(side):
            work()
    for side in sides:
        current().wait_stream(side)


def test_two_streams_that_only_read():
    x = torch.ones(4, device=DEVICE)
    on_two_streams(x.sum, x.sin)
    assert x.add_(1).tolist() == [2] * 4


@pytest.mark.parametrize(
    "parts",
    [
        lambda x: (x[:2], x[2:]),
        lambda x: (x[:, :2], x[:, 2:]),
        lambda x: (x[:, ::2], x[:, 1::2]),
        lambda x: (x.diagonal(), x.diagonal(1)),
    ],
)
def test_two_streams_that_write_disjoint_parts(parts):
    x, expected = torch.zeros(4, 4, device=DEVICE), torch.zeros(4, 4)
    first, second = parts(x)
    on_two_streams(lambda: first.add_(1), second.cos_)
    for part in parts(expected):
        part.fill_(1)
    assert torch.equal(x.cpu(), expected)


def test_two_streams_that_write_through_disjoint_indices():
    x = torch.zeros(4, device=DEVICE)
    even, odd = torch.tensor([[0, 2], [1, 3]], device=DEVICE)
    on_two_streams(lambda: x.index_fill_(0, even, 1), lambda: x.index_fill_(0, odd, 2))
    assert x.tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize(
    "sync",
    [
        lambda x: x[0].item(),
        lambda x: x.cpu(),
        lambda x: torch.empty(4).copy_(x, non_blocking=True),
        lambda x: torch.ones(1).to(DEVICE),
        lambda x: x.nonzero(),
        lambda x: x[x > 0],
        lambda x: torch.openreg.synchronize(),
        lambda x: current().query(),
        lambda x: current().record_event().query(),
    ],
)
def test_a_host_sync_orders_later_work(sync):
    x = torch.ones(4, device=DEVICE)
    sync(x)
    with stream(Stream()):
        assert x.add_(1).tolist() == [2] * 4


def test_copies_between_devices_order_themselves():
    x = torch.ones(4, device="openreg:0").to("openreg:1").add_(1)
    assert (x.to("openreg:0") + 1).tolist() == [3] * 4


def test_a_scalar_from_another_device_is_ordered_like_a_copy():
    x, value = torch.zeros(2, device="openreg:0"), torch.ones((), device="openreg:1")
    x.index_put_((torch.ones(1, dtype=torch.long, device="openreg:0"),), value)
    assert value.zero_().item() == 0
    assert x.tolist() == [0, 1]


def test_a_pageable_source_may_change_at_once():
    host = torch.ones(4)
    x = host.to(DEVICE, non_blocking=True)
    host.zero_()
    assert x.tolist() == [1] * 4


def test_a_pinned_source_may_be_read_dropped_and_refilled_elsewhere():
    host = torch.ones(8).pin_memory()
    x = host[:4].to(DEVICE, non_blocking=True)
    assert host.sum() == 8
    host[4:] = 2
    y = host[4:].to(DEVICE, non_blocking=True)
    del host
    torch.zeros(8).pin_memory()
    assert (x + y).tolist() == [3] * 4


def test_offloading_and_fetching_on_one_stream():
    host = torch.ones(4, device=DEVICE).to("cpu", non_blocking=True)
    assert host.to(DEVICE, torch.float16, non_blocking=True).tolist() == [1] * 4


def test_backward_after_a_forward_on_several_streams():
    def run(device, together):
        x = torch.linspace(0, 1, 8, device=device, requires_grad=True)
        for _ in range(3):
            shared, branches = x.exp(), []
            together(lambda: branches.append(shared.sin()), lambda: branches.append(shared * 3))  # noqa: B023
            (branches[0] * branches[1]).sum().backward()
        return x.grad.cpu()

    assert torch.equal(run(DEVICE, on_two_streams), run("cpu", lambda *work: [w() for w in work]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.uint8])
def test_a_cache_that_is_filled_in_part_and_read_only_there(dtype):
    cache = torch.empty(2, 8, 3, dtype=dtype, device=DEVICE)
    values = torch.full((2, 2, 3), 167, dtype=dtype, device=DEVICE)
    slots = torch.tensor([4, 6], device=DEVICE)
    cache[:, :2] = values
    cache.index_copy_(1, slots, values)
    cache = torch.cat([cache.clone(), torch.empty_like(cache)], dim=1)
    for filled in (cache[:, :2], cache[:, slots], cache.index_select(1, slots), cache[:, 4:7:2]):
        assert torch.equal(filled + 0, values)


@pytest.mark.parametrize(
    "second_half",
    [
        lambda x: torch.from_dlpack(x[4:]),
        lambda x: x.new_empty(0).set_(x.untyped_storage()[16:]),
    ],
)
def test_writing_through_a_storage_inside_another(second_half):
    x = torch.empty(8, device=DEVICE)
    partial = torch.empty(4, device=DEVICE)
    partial[:2] = 1
    second_half(x).copy_(partial)[3] = 2
    assert x[torch.tensor([4, 7], device=DEVICE)].tolist() == [1, 2]
    assert (x[4:6] + 1).tolist() == [2, 2]
    assert (second_half(x).clone()[3] + 1).item() == 3


def test_inputs_whose_values_do_not_matter():
    a = torch.ones(1, 2, 2, device=DEVICE)
    results = [
        torch.baddbmm(torch.empty_like(a), a, a, beta=0),
        torch.addmm(torch.empty_like(a[0]), a[0], a[0], beta=0),
        torch.empty_like(a).uniform_(2, 2),
        torch.empty_like(a).normal_(2, 0),
        torch.where(a > 0, a * 2, torch.empty_like(a)),
        torch.where(a > 0, a * 2, torch.empty_like(a, dtype=torch.float16)),
        torch.empty_like(a).masked_fill_(a > 0, 2),
        torch.sum(a, 0, out=torch.empty_like(a[0])) * 2,
    ]
    assert [result.sum().item() for result in results] == [8] * len(results)


def test_a_prefetching_loader():
    torch.manual_seed(0)
    data = torch.randn(64, 8)
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
    optimizer = torch.optim.Adam(model.to(DEVICE).parameters())
    side, seen, ready = Stream(), [], None
    for batch in [*torch.utils.data.DataLoader(data, batch_size=8, pin_memory=True), None]:
        current().wait_stream(side)
        x = ready
        if batch is not None:
            with stream(side):
                ready = batch.to(DEVICE, non_blocking=True)
        if x is not None:
            x.record_stream(current())
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()
            seen.append(x.clone())
    assert torch.equal(torch.cat(seen).cpu(), data)


def test_threads_with_a_stream_each():
    totals = []

    def work():
        with stream(Stream()):
            for _ in range(50):
                x = torch.ones(64).pin_memory().to(DEVICE, non_blocking=True)
                host = (x + torch.rand_like(x).floor()).to("cpu", non_blocking=True)
                torch.openreg.get_rng_state()
                current().synchronize()
                totals.append(host.sum().item())

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == [64] * 200


@pytest.mark.needs("sharing")
def test_the_sanitizer_allows_for_the_receivers_writes(sanitized, share):
    x = torch.empty(2, device="openreg")
    share(x).fill_(1)
    assert (x + 1).tolist() == [2, 2]

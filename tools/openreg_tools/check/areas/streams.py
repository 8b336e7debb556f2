"""Streams and events. The host watches a stream's progress through pinned memory."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

from openreg_tools.check.registry import check
from openreg_tools.check.testing import MiB, backlog, equal, raises, second_device


def pinned(*values: int) -> torch.Tensor:
    return torch.tensor(values).pin_memory()


def uploaded(device: torch.device, *values: int) -> torch.Tensor:
    tensor = torch.tensor(values).to(device)
    torch.accelerator.synchronize(device)
    return tensor


def poll(query: Callable[[], bool]) -> None:
    while not query():
        time.sleep(0.001)


@check()
def a_new_stream_is_idle_and_distinct(device: torch.device) -> None:
    first, second = torch.Stream(device), torch.Stream(device)
    equal(first.device, device)
    assert len({first, second, torch.accelerator.current_stream()}) == 3, "Two streams are one"
    first.synchronize()
    assert first.query()


@check()
def a_stream_context_nests_and_survives_an_exception(device: torch.device) -> None:
    start = torch.accelerator.current_stream()
    with torch.Stream(device) as outer:
        with raises(KeyError), torch.Stream(device) as inner:
            equal(torch.accelerator.current_stream(), inner)
            raise KeyError
        equal(torch.accelerator.current_stream(), outer)
    equal(torch.accelerator.current_stream(), start)


@check()
def each_device_has_its_own_current_stream(device: torch.device) -> None:
    other = second_device(device)
    start = [torch.accelerator.current_stream(index) for index in (0, 1)]
    with torch.Stream(other) as side:
        equal(torch.accelerator.current_device_index(), 1)
        equal([torch.accelerator.current_stream(index) for index in (0, 1)], [start[0], side])
    equal([torch.accelerator.current_stream(index) for index in (0, 1)], start)


@check()
def the_current_stream_belongs_to_a_thread(device: torch.device) -> None:
    start = torch.accelerator.current_stream()
    with torch.Stream(device), ThreadPoolExecutor(1) as pool:
        equal(pool.submit(torch.accelerator.current_stream).result(), start)


WAITS: dict[str, Callable[[torch.Stream, torch.Tensor], object]] = {
    "synchronize": lambda stream, tensor: stream.synchronize(),
    "query": lambda stream, tensor: poll(stream.query),
    "device": lambda stream, tensor: torch.accelerator.synchronize(stream.device),
    "copy": lambda stream, tensor: tensor.cpu(),
    "item": lambda stream, tensor: tensor[0].item(),
}


@check(WAITS)
def a_wait_ends_after_the_streams_work(device: torch.device, wait: str) -> None:
    source, middle, result = uploaded(device, 1, 2), uploaded(device, 0, 0), pinned(0, 0)
    with torch.Stream(device) as side, backlog(side):
        middle.copy_(source)
        result.copy_(middle, non_blocking=True)
        WAITS[wait](side, source)
        assert result.tolist() == [1, 2], "The wait ended before the work that was queued ahead"


@check(["synchronize", "query"])
def an_event_completes_after_the_work_before_it(device: torch.device, wait: str) -> None:
    source, result = uploaded(device, 1, 2), pinned(0, 0)
    event = torch.Event(device.type)
    with torch.Stream(device) as side:
        event.record(side)  # A new record must replace a complete one.
        event.synchronize()
        with backlog(side):
            result.copy_(source, non_blocking=True)
            event.record(side)
            if wait == "query":
                poll(event.query)
            else:
                event.synchronize()
            assert result.tolist() == [1, 2], "The event completed before the work ahead of it"


@check(["wait_stream", "wait_event"], ["same-device", "other-device"])
def waiting_orders_two_streams(device: torch.device, wait: str, where: str) -> None:
    producer = torch.Stream(device)
    consumer = torch.Stream(device if where == "same-device" else second_device(device))
    source, shared, result = uploaded(device, 1, 2), pinned(0, 0), uploaded(consumer.device, 0, 0)
    with backlog(producer):
        with producer:
            shared.copy_(source, non_blocking=True)
        if wait == "wait_stream":
            consumer.wait_stream(producer)
        else:
            consumer.wait_event(producer.record_event())
        with consumer:
            result.copy_(shared, non_blocking=True)
            assert result.tolist() == [1, 2], "A stream ran ahead of the one that it waited for"


@check()
def an_event_never_recorded_is_complete(device: torch.device) -> None:
    event, stream = torch.Event(device.type), torch.Stream(device)
    event.synchronize()
    stream.wait_event(event)
    assert event.query()
    assert stream.query()


@check()
def an_event_belongs_to_the_device_of_its_first_record(device: torch.device) -> None:
    event = torch.Event(device.type)
    event.record(torch.Stream(second_device(device)))
    equal(event.device, second_device(device))
    with raises(RuntimeError, "device"):
        event.record(torch.Stream(device))


@check()
def elapsed_time_is_in_milliseconds(device: torch.device) -> None:
    start, end = (torch.Event(device.type, enable_timing=True) for _ in range(2))
    outside = -time.perf_counter()
    start.record()
    start.synchronize()
    time.sleep(0.02)
    end.record()
    end.synchronize()
    outside += time.perf_counter()
    elapsed = start.elapsed_time(end)
    assert 10 <= elapsed <= 2000 * outside, f"{1000 * outside:.0f} ms were measured as {elapsed}"


@check()
def record_stream_delays_the_reuse_of_memory(device: torch.device) -> None:
    sevens, zeros = (torch.full((MiB,), value).to(device) for value in (7, 0))
    result, side = zeros.clone(), torch.Stream(device)
    source = sevens.clone()
    side.wait_stream(torch.accelerator.current_stream())
    with backlog(side):
        with side:
            result.copy_(source)
        source.record_stream(side)
        del source
        newcomers = [zeros.clone() for _ in range(4)]
    del newcomers
    assert result.cpu().eq(7).all(), "Memory was reused while a recorded stream still needed it"


@check()
def a_pageable_source_may_change_after_a_non_blocking_upload(device: torch.device) -> None:
    source = torch.ones(1000)
    with backlog(torch.accelerator.current_stream()):
        result = source.to(device, non_blocking=True)
        source.zero_()
    equal(result.cpu().unique(), [1])


@check()
def a_freed_pinned_block_outlives_its_pending_upload(device: torch.device) -> None:
    with backlog(torch.accelerator.current_stream()):
        result = torch.full((1000,), 1.0).pin_memory().to(device, non_blocking=True)
        torch.full((1000,), 2.0).pin_memory()
    equal(result.cpu().unique(), [1])

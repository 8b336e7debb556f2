import threading

import pytest
import torch

from openreg._testing import hold, record_launches


def pinned(*values):
    return torch.tensor(values).pin_memory()


def on_device(*values, device="openreg"):
    tensor = torch.tensor(values, device=device)
    torch.openreg.synchronize(device)
    return tensor


def test_each_device_starts_on_its_default_stream():
    streams = [torch.openreg.current_stream(index) for index in range(2)]
    assert streams == [torch.openreg.default_stream(index) for index in range(2)]
    assert [stream.device.index for stream in streams] == [0, 1]
    assert streams[0] == torch.accelerator.current_stream()
    assert isinstance(streams[0], torch.openreg.Stream)


def test_the_pool_hands_out_32_streams_in_turn():
    streams = [torch.openreg.Stream() for _ in range(33)]
    assert len(set(streams)) == 32
    assert streams[32] == streams[0]
    assert torch.openreg.default_stream() not in streams


def test_priorities_are_clamped_to_the_range():
    least, greatest = torch.openreg.Stream.priority_range()
    assert greatest < least == 0
    asked = [least + 9, least, greatest, greatest - 9]
    given = [torch.openreg.Stream(priority=priority).priority for priority in asked]
    assert given == [least, least, greatest, greatest]


@pytest.mark.parametrize("enter", [torch.openreg.stream, lambda stream: stream])
def test_a_stream_context_restores_the_device_and_both_streams(enter):
    outer, inner = torch.openreg.Stream(0), torch.openreg.Stream(1)
    with enter(outer):
        with pytest.raises(KeyError), enter(inner):
            assert torch.openreg.current_device() == 1
            assert torch.openreg.current_stream() == inner
            raise KeyError
        assert torch.openreg.current_stream() == outer
        assert torch.openreg.current_stream(1) == torch.openreg.default_stream(1)
    assert torch.openreg.current_stream() == torch.openreg.default_stream(0)


def test_no_stream_changes_nothing():
    with torch.openreg.Stream() as side, torch.openreg.stream(None):
        torch.openreg.set_stream(None)
        assert torch.openreg.current_stream() == side


def test_a_stream_of_another_device_type_is_refused():
    with pytest.raises(RuntimeError, match="Expected an openreg stream"):
        torch.openreg.set_stream(torch.Stream("cpu"))


def test_work_goes_to_the_current_stream():
    source = on_device(1, 2)
    with torch.openreg.Stream() as side, record_launches() as launches:
        source.cpu()
    assert [(launch.kind, launch.stream) for launch in launches] == [("copy", side)]


def test_a_held_stream_runs_its_work_later_and_in_order():
    source, middle, result = on_device(1, 2), on_device(0, 0), pinned(0, 0)
    with torch.openreg.Stream() as side, hold(side):
        middle.copy_(source)
        result.copy_(middle, non_blocking=True)
        assert not side.query()
        assert result.tolist() == [0, 0]
    side.synchronize()
    assert side.query()
    assert result.tolist() == [1, 2]


def test_a_held_stream_does_not_delay_another():
    with hold(torch.openreg.Stream()):
        assert torch.arange(3, device="openreg").cumsum(0).tolist() == [0, 1, 3]


@pytest.mark.parametrize("consumer_device", [0, 1])
@pytest.mark.parametrize(
    "wait",
    [
        lambda consumer, producer: consumer.wait_stream(producer),
        lambda consumer, producer: consumer.wait_event(producer.record_event()),
        lambda consumer, producer: producer.record_event().wait(consumer),
        torch.Stream.wait_stream,
    ],
    ids=["wait_stream", "wait_event", "Event.wait", "torch.Stream"],
)
def test_waiting_orders_two_streams(wait, consumer_device):
    producer, consumer = torch.openreg.Stream(0), torch.openreg.Stream(consumer_device)
    source, shared = on_device(1, 2), pinned(0, 0)
    result = on_device(0, 0, device=consumer.device)
    with hold(producer):
        with producer:
            shared.copy_(source, non_blocking=True)
        wait(consumer, producer)
        with consumer:
            result.copy_(shared, non_blocking=True)
        assert not consumer.query()
    consumer.synchronize()
    assert result.tolist() == [1, 2]


@pytest.mark.parametrize(
    "wait",
    [
        lambda stream, _: stream.synchronize(),
        lambda stream, _: stream.record_event().synchronize(),
        lambda stream, _: torch.openreg.synchronize(stream.device),
        lambda stream, _: torch.accelerator.synchronize(stream.device),
        lambda _, tensor: tensor.cpu(),
        lambda _, tensor: tensor[0].item(),
        lambda _, tensor: tensor.cumsum(0),
    ],
    ids=["stream", "event", "device", "accelerator", "copy", "item", "fallback"],
)
def test_a_wait_sees_the_work_and_lets_other_threads_run(wait):
    source, result = on_device(1, 2), pinned(0, 0)
    about_to_wait = threading.Event()
    with torch.openreg.Stream() as side, hold(side) as release:
        releaser = threading.Thread(target=lambda: (about_to_wait.wait(), release()))
        releaser.start()
        result.copy_(source, non_blocking=True)
        about_to_wait.set()
        wait(side, source)
        assert result.tolist() == [1, 2]
    releaser.join()

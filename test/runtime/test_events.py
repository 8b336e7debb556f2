import pytest
import torch

from openreg._testing import hold


@pytest.fixture(params=[torch.openreg.Event, torch.Event], ids=["ours", "generic"])
def new_event(request):
    return request.param


def test_an_event_never_recorded_is_complete(new_event):
    event, stream = new_event(), torch.openreg.Stream()
    event.synchronize()
    stream.wait_event(event)
    assert event.query()
    assert stream.query()


def test_an_event_completes_with_the_work_before_it(new_event):
    event, stream = new_event(), torch.openreg.Stream()
    with hold(stream) as release_earlier:
        with stream:
            event.record()
        with hold(stream):
            assert not event.query()
            release_earlier()
            event.synchronize()
            assert event.query()
            assert not stream.query()


def test_recording_again_does_not_move_an_earlier_wait(new_event):
    slow, fast, waiter = (torch.openreg.Stream() for _ in range(3))
    event = new_event()
    with hold(slow):
        event.record(slow)
        waiter.wait_event(event)
        event.record(fast)
        event.synchronize()
        del event
        assert not waiter.query()
    waiter.synchronize()


def test_an_event_belongs_to_the_device_of_its_first_record(new_event):
    event = new_event()
    event.record(torch.openreg.Stream(1))
    assert event.device == torch.device("openreg", 1)
    with pytest.raises(RuntimeError, match="does not match recording stream's device"):
        event.record(torch.openreg.Stream(0))


def test_elapsed_time_needs_both_events_complete(new_event):
    start, end = new_event(enable_timing=True), new_event(enable_timing=True)
    stream = torch.openreg.Stream()
    start.record(stream)
    with hold(stream):
        end.record(stream)
        with pytest.raises(RuntimeError, match="must be completed"):
            start.elapsed_time(end)
    end.synchronize()
    assert start.elapsed_time(end) == -end.elapsed_time(start) > 0


def test_elapsed_time_needs_timing(new_event):
    start, end = new_event(), new_event()
    start.record()
    end.record()
    end.synchronize()
    with pytest.raises(ValueError, match="enable_timing=True"):
        start.elapsed_time(end)


def test_elapsed_time_refuses_what_is_no_event():
    with pytest.raises(TypeError, match="Expected an event, but got int"):
        torch.openreg.Event(enable_timing=True).elapsed_time(3)


def test_an_interprocess_event_is_refused():
    with pytest.raises(NotImplementedError, match="between processes"):
        torch.openreg.Event(interprocess=True)

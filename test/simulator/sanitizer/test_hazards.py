"""Each program has a bug, which `fixed=True` corrects in the way that its report advises."""

import ctypes
import pickle

import pytest
import torch

import openreg

DEVICE = "openreg"
Stream, stream, current = torch.openreg.Stream, torch.openreg.stream, torch.openreg.current_stream


def side_stream():
    side = Stream()
    side.wait_stream(current())
    return side


def read_without_waiting(fixed):
    x = torch.ones(4, device=DEVICE)
    with stream(side_stream() if fixed else Stream()):
        x.sin()


def read_a_result_without_waiting(fixed):
    with stream(side := Stream()):
        y = torch.ones(4, device=DEVICE).cumsum(0)
        event = side.record_event()
    if fixed:
        event.wait()
    y.cpu()


def wait_for_an_earlier_record(fixed):
    x = torch.ones(4, device=DEVICE)
    event = current().record_event()
    x.add_(1)
    if fixed:
        event.record()
    with stream(side := Stream()):
        side.wait_event(event)
        x.sum()


def write_in_no_order(fixed):
    x = torch.zeros(4, 4, device=DEVICE)
    first, second = side_stream(), side_stream()
    with stream(first):
        x[:, 1].fill_(1)
    if fixed:
        second.wait_stream(first)
    with stream(second):
        x[2].sin_()


def overwrite_what_is_being_read(fixed):
    x = torch.ones(4, device=DEVICE)
    with stream(side_stream()):
        total = x.sum()
        if fixed:
            total.item()
    x.zero_()


def write_through_dlpack_without_waiting(fixed):
    x = torch.ones(8, device=DEVICE)
    alias = torch.from_dlpack(x[4:])
    with stream(side_stream() if fixed else Stream()):
        alias.zero_()


def look_up_without_waiting(fixed):
    table, index = torch.ones(4, 2, device=DEVICE), torch.tensor([1], device=DEVICE)
    with stream(side := side_stream()):
        table.mul_(2)
    if fixed:
        side.synchronize()
    table[index]


def freed_by(release):
    def program(fixed):
        holder = [torch.ones(2**22, device=DEVICE)]
        address = holder[0].data_ptr()
        with stream(side := side_stream()):
            holder[0][::1024].sum()
        if fixed:
            holder[0].record_stream(side)
        release(holder)
        assert torch.full((2**22,), 2.0, device=DEVICE).data_ptr() == address

    return program


def read_download(read):
    def program(fixed):
        host = torch.arange(5000.0, device=DEVICE).to("cpu", non_blocking=True)
        if fixed:
            current().synchronize()
        assert read(host) == 1

    return program


def refill_upload(write, dtype=torch.float32):
    def program(fixed):
        host = torch.zeros(5000).pin_memory()
        x = host.to(DEVICE, dtype, non_blocking=True)
        event = current().record_event()
        if fixed:
            event.synchronize()
        write(host)
        assert x.sum().item() == 0

    return program


def refill_the_half_that_shares_a_page(fixed):
    host = torch.zeros(8).pin_memory()
    host[:4].to(DEVICE, non_blocking=True)
    host[4:] = 1
    if not fixed:
        host[0] = 1


def unwritten(use):
    def program(fixed):
        use((torch.zeros if fixed else torch.empty)(4, 4, device=DEVICE))

    return program


def fill_rows(x):
    x[torch.tensor([0, 2], device=DEVICE)] = 1.0
    return x


HAZARDS = {
    "read without waiting": ("stream-race", read_without_waiting),
    "read a result without waiting": ("stream-race", read_a_result_without_waiting),
    "wait for an earlier record": ("stream-race", wait_for_an_earlier_record),
    "write in no order": ("stream-race", write_in_no_order),
    "overwrite what is being read": ("stream-race", overwrite_what_is_being_read),
    "look up without waiting": ("stream-race", look_up_without_waiting),
    "write through DLPack": ("stream-race", write_through_dlpack_without_waiting),
    "del": ("use-after-free", freed_by(list.clear)),
    "set_": ("use-after-free", freed_by(lambda h: h[0].set_())),
    "storage resize": ("use-after-free", freed_by(lambda h: h[0].untyped_storage().resize_(0))),
    "torch reads": ("host-race", read_download(lambda host: host[:2].sum())),
    "NumPy reads": ("host-race", read_download(lambda host: host.numpy()[1])),
    "pointer reads": (
        "host-race",
        read_download(lambda host: ctypes.c_float.from_address(host.data_ptr() + 4).value),
    ),
    "torch refills": ("host-race", refill_upload(lambda host: host.fill_(1))),
    "NumPy refills": ("host-race", refill_upload(lambda host: host.numpy().fill(0))),
    "refill during a cast": ("host-race", refill_upload(torch.Tensor.zero_, torch.float16)),
    "refill on a shared page": ("host-race", refill_the_half_that_shares_a_page),
    "arithmetic": ("uninitialized-read", unwritten(lambda x: x + 1)),
    "update": ("uninitialized-read", unwritten(lambda x: x.sin_())),
    "item": ("uninitialized-read", unwritten(lambda x: x[0, 0].item())),
    "a column short": ("uninitialized-read", unwritten(lambda x: (x[:, 1:].zero_(), x.sum()))),
    "after a copy": ("uninitialized-read", unwritten(lambda x: x.t().contiguous().half().cos())),
    "after cat": ("uninitialized-read", unwritten(lambda x: torch.cat([x[0].zero_(), x[1]]) * 2)),
    "after cat of columns": (
        "uninitialized-read",
        unwritten(lambda x: torch.cat([torch.ones_like(x), x], 1)[:, -1].cos()),
    ),
    "after resize": ("uninitialized-read", unwritten(lambda x: x.resize_(999)[:16].cos())),
    "a row not indexed": ("uninitialized-read", unwritten(lambda x: fill_rows(x)[1].cos())),
    "looked up": ("uninitialized-read", unwritten(lambda x: fill_rows(x)[[0, 1]].cos())),
    "an index of the data's dtype": (
        "uninitialized-read",
        unwritten(lambda x: torch.arange(4, device=DEVICE)[x.long()]),
    ),
    "a mask of the data's dtype": (
        "uninitialized-read",
        unwritten(lambda x: torch.ones_like(x).bool().masked_fill_(x.bool(), False)),
    ),
}


@pytest.mark.parametrize("name", HAZARDS)
@pytest.mark.parametrize("runs", [3, pytest.param(100, marks=pytest.mark.full)])
def test_a_hazard_is_reported_every_time_and_its_fix_never(name, runs, fallback):
    kind, program = HAZARDS[name]
    torch.openreg.empty_cache()
    for _ in range(runs):
        with pytest.raises(openreg.HazardError, match=f"^{kind}: ") as caught, openreg.sanitize():
            program(fixed=False)
        assert caught.value.kind == kind
        with openreg.sanitize():
            program(fixed=True)


def test_a_report_says_what_where_and_how_to_fix_it():
    with openreg.sanitize():
        x = torch.ones(2, 3, device=DEVICE).cos()
        with stream(side := Stream()), pytest.raises(openreg.HazardError) as caught:
            x.sin_()
        torch.openreg.synchronize()
        assert torch.equal(x.cpu(), torch.ones(2, 3).cos())  # The refused call did not run.
    first = test_a_report_says_what_where_and_how_to_fix_it.__code__.co_firstlineno
    for part in [
        "float32 tensor of shape [2, 3] on openreg:0",
        f"aten::cos wrote it on openreg:0's default stream, at {__file__}:{first + 2}",
        f"aten::sin_ writes it on openreg:0's stream {side.stream_id}, at {__file__}:{first + 4}",
        f"stream_{side.stream_id}.wait_stream(torch.openreg.default_stream(0))",
    ]:
        assert part in str(caught.value)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.kind, str(copy)) == ("stream-race", str(caught.value))


def test_a_host_race_names_its_line_and_is_raised_at_the_next_device_call():
    with openreg.sanitize():
        x = torch.ones(3, device=DEVICE)
        host = x.to("cpu", non_blocking=True)
        host.sum()
        with pytest.raises(openreg.HazardError) as caught:
            x.sin()
    line = test_a_host_race_names_its_line_and_is_raised_at_the_next_device_call.__code__
    assert f"reads or writes it, at {__file__}:{line.co_firstlineno + 4}" in str(caught.value)


def test_a_hazard_in_backward_keeps_its_type():
    with openreg.sanitize():
        y = torch.ones(3, device=DEVICE, requires_grad=True).sin()
        with pytest.raises(openreg.HazardError, match="in backward"):
            y.backward(torch.empty_like(y))


def test_nothing_is_checked_outside_the_block():
    with openreg.sanitize():
        with openreg.sanitize():
            x = torch.empty(2, device=DEVICE)
        with pytest.raises(openreg.HazardError):
            x.cos()
        host = torch.ones(2, device=DEVICE).to("cpu", non_blocking=True)
    assert x.cos().shape == (2,)
    assert host.tolist() == [1, 1]

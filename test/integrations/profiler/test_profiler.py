import json

import pytest
import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile, record_function, schedule

from openreg._testing import hold

DEVICE = "openreg"
BOTH = [ProfilerActivity.CPU, ProfilerActivity.PrivateUse1]

pytestmark = pytest.mark.filterwarnings("ignore:.*Profiler clears events")


def on_device(profiler):
    return [
        event
        for event in profiler.events()
        if event.device_type == DeviceType.PrivateUse1 and not event.is_user_annotation
    ]


def trace_of(profiler, tmp_path):
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    return json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_the_autograd_profiler_times_operators_with_events(capfd, fallback):
    x = torch.ones(64, 64, device=DEVICE, requires_grad=True)
    with torch.autograd.profiler.profile(use_device=DEVICE) as profiler:
        with record_function("whole"):
            (x @ x).sort()[0].sum().backward()
        with record_function("changes device"):
            torch.openreg.set_device(1)
        torch.openreg.set_device(0)
        list(torch.utils.data.DataLoader(range(2), num_workers=1, multiprocessing_context="fork"))
    events = {event.name: event for event in profiler.function_events}
    for name in ("aten::mm", "aten::sort"):
        assert 0 < events[name].device_time_total <= events["whole"].device_time_total
    assert events["whole"].device_time_total < 2 * events["whole"].cpu_time_total + 1000
    assert min(event.cpu_time_total for event in events.values()) >= 0
    assert "Exception" not in capfd.readouterr().err


@pytest.mark.needs("kernels")
def test_each_operator_has_the_time_of_its_kernel(fallback):
    x = torch.randn(64, 64, device=DEVICE)
    with profile() as profiler:
        (x @ x).cumsum(0)
    kernels = {event.name: event.time_range.elapsed_us() for event in on_device(profiler)}
    assert list(kernels) == ["kernel: aten::mm", "fallback: aten::cumsum"]
    times = {row.key: row for row in profiler.key_averages()}
    assert times["aten::mm"].self_device_time_total == kernels["kernel: aten::mm"] > 0
    assert times["aten::cumsum"].self_device_time_total == kernels["fallback: aten::cumsum"] > 0
    assert times["aten::matmul"].self_device_time_total == 0
    assert times["aten::matmul"].device_time_total == kernels["kernel: aten::mm"]
    assert "Self OPENREG time total" in profiler.key_averages().table("self_device_time_total")


@pytest.mark.parametrize("activities", [BOTH, BOTH[:1]])
def test_the_fallbacks_cpu_call_is_not_listed(activities):
    x = torch.randn(8, 8)
    with profile(activities=BOTH[:1]) as on_cpu:
        x.flip(0)
    assert len(on_cpu.events()) > 1  # The CPU's kernel calls other operators.
    x = x.to(DEVICE)
    with profile(activities=activities) as profiler:
        x.flip(0)
        x.flip(0)
    assert [e.name for e in profiler.events() if e.name.startswith("aten::")] == ["aten::flip"] * 2
    assert len(on_device(profiler)) == (2 if activities == BOTH else 0)


def test_operators_are_listed_again_after_a_fallback_fails():
    x = torch.ones(2, device=DEVICE)
    with profile(activities=BOTH) as profiler:
        with pytest.raises(IndexError):
            x.flip(3)
        x.cos()
    assert "aten::cos" in {event.name for event in profiler.events()}


@pytest.mark.needs("kernels")
def test_the_trace_has_a_track_for_each_stream_and_an_arrow_for_each_launch(tmp_path):
    side = torch.openreg.Stream()
    with profile(activities=BOTH) as profiler:
        x = torch.ones(100).to(DEVICE)
        with torch.openreg.stream(side):
            side.wait_stream(torch.openreg.default_stream())
            (x * x).cpu()
        x.to("openreg:1").cumsum(0)[0].item()
    trace = trace_of(profiler, tmp_path)
    work = [event for event in trace if event.get("cat") in ("kernel", "gpu_memcpy")]
    assert [(e["name"], e["pid"], e["tid"], e["args"].get("bytes")) for e in work] == [
        ("Memcpy HtoD", 0, 0, 400),
        (work[1]["name"], 0, side.stream_id, None),
        ("Memcpy DtoH", 0, side.stream_id, 400),
        ("Memcpy DtoD", 0, 0, 400),
        ("fallback: aten::cumsum", 1, 0, None),
        ("Memcpy DtoH", 1, 0, 4),
    ]
    assert work[1]["name"].startswith("kernel: aten::mul")

    def labels(kind):
        return {(e["pid"], e["tid"]): e["args"] for e in trace if e["name"] == kind}

    for event in work:
        assert labels("thread_name")[event["pid"], event["tid"]]["name"].strip() == (
            f"stream {event['tid']}"
        )
        assert labels("process_labels")[event["pid"], 0]["labels"] == f"openreg:{event['pid']}"
        start, end = (
            e for e in trace if e.get("cat") == "ac2g" and e["id"] == event["args"]["correlation"]
        )
        (caller,) = (
            e
            for e in trace
            if e.get("cat") == "cpu_op" and e["args"]["External id"] == event["args"]["External id"]
        )
        assert (start["ph"], start["pid"], start["tid"]) == ("s", caller["pid"], caller["tid"])
        assert (end["ph"], end["pid"], end["tid"]) == ("f", event["pid"], event["tid"])
        assert start["ts"] <= end["ts"] == event["ts"]


@pytest.mark.needs("kernels")
def test_a_queued_kernel_is_timed_when_it_runs():
    x = torch.ones(4, device=DEVICE)
    with profile(activities=BOTH) as profiler, hold(torch.openreg.current_stream()):
        x.add_(x)
    gate, kernel = on_device(profiler)
    call = [event for event in profiler.events() if event.name == "openreg launch"][-1]
    assert call.time_range.end <= gate.time_range.end <= kernel.time_range.start


@pytest.mark.needs("kernels")
def test_work_that_is_pending_at_the_end_is_left_out():
    x = torch.ones(4, device="openreg:1")
    with hold(torch.openreg.current_stream(1)), profile(activities=BOTH) as profiler:
        x.add_(x)
    assert on_device(profiler) == []
    assert x.tolist() == [2] * 4


def test_backward_and_annotations_get_their_kernels():
    x = torch.randn(4, device=DEVICE, requires_grad=True)
    with profile(activities=BOTH) as profiler:
        with record_function("forward"):
            y = x.sin().sum()
        y.backward()
    rows = {(row.key, row.device_type): row for row in profiler.key_averages()}
    assert rows["SinBackward0", DeviceType.CPU].device_time_total > 0
    inside = rows["forward", DeviceType.CPU].device_time_total
    assert 0 < inside <= rows["forward", DeviceType.PrivateUse1].device_time_total


def test_device_memory_is_attributed_to_operators():
    x = torch.ones(1024, device=DEVICE)
    with profile(activities=BOTH, profile_memory=True) as profiler:
        kept = x + x, x.flip(0)
        del kept
    usage = {row.key: row for row in profiler.key_averages()}
    assert usage["aten::add"].device_memory_usage == 4096
    assert usage["aten::flip"].self_device_memory_usage == 4096
    assert usage["aten::flip"].cpu_memory_usage == 0
    assert usage["[memory]"].device_memory_usage == -8192


def test_a_schedule_records_only_its_active_steps():
    x, counts = torch.ones(4, device=DEVICE), []
    with profile(
        activities=BOTH,
        schedule=schedule(wait=1, warmup=1, active=2, repeat=2),
        on_trace_ready=lambda profiler: counts.append(len(on_device(profiler))),
    ) as profiler:
        for _ in range(8):
            x.add_(x)
            profiler.step()
    assert counts == [2, 2]

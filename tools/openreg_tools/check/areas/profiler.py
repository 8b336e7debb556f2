"""What `torch.profiler` sees of the device."""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

from openreg_tools.check.registry import check
from openreg_tools.check.testing import MiB, equal


def profile_products(device: torch.device, count: int = 1, **options: Any) -> Any:
    activity = getattr(ProfilerActivity, device.type.upper(), ProfilerActivity.PrivateUse1)
    x = torch.ones(512, 512)
    with profile(activities=[ProfilerActivity.CPU, activity], **options) as profiler:
        x = x.to(device)
        products = [x @ x for _ in range(count)]
        results = [product.cpu() for product in products]
    equal(results[0].unique(), [512])
    return profiler


def device_events(profiler: Any) -> list[Any]:
    events = [each for each in profiler.events() if each.device_type.name != "CPU"]
    if not events:
        raise NotImplementedError("The profiler recorded nothing on the device")
    return events


@check()
def the_host_side_of_an_operator_is_listed_once(device: torch.device) -> None:
    rows = {row.key: row for row in profile_products(device, count=3).key_averages()}
    equal(rows["aten::matmul"].count, 3)


@check()
def an_operator_has_the_time_of_its_kernel(device: torch.device) -> None:
    profiler = profile_products(device)
    total = sum(event.time_range.elapsed_us() for event in device_events(profiler))
    rows = {row.key: row for row in profiler.key_averages()}
    time = rows["aten::matmul"].device_time_total
    assert 0 < time <= total, f"matmul has {time} of the device's {total} microseconds"


@check()
def device_time_is_on_the_hosts_clock(device: torch.device) -> None:
    profiler = profile_products(device)
    host = [each.time_range for each in profiler.events() if each.device_type.name == "CPU"]
    start, end = min(each.start for each in host), max(each.end for each in host)
    for event in device_events(profiler):
        span = event.time_range
        assert start - 1000 <= span.start <= span.end <= end + 1000, f"{event.name} is outside"


@check()
def a_session_has_only_its_own_events(device: torch.device) -> None:
    counts = [len(device_events(profile_products(device, count))) for count in (1, 4, 1)]
    assert counts[2] <= counts[0] < counts[1], f"1, 4 and 1 products gave {counts} events"


@check()
def the_exported_trace_has_the_devices_work(device: torch.device) -> None:
    profiler = profile_products(device)
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(f"{folder}/trace.json")
        trace = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    categories = {event.get("cat") for event in trace}
    assert device_events(profiler)
    assert {"kernel", "gpu_memcpy"} <= categories, f"It has only these categories: {categories}"


@check(step="allocator")
def an_operator_has_the_memory_of_its_result(device: torch.device) -> None:
    rows = {row.key: row for row in profile_products(device, profile_memory=True).key_averages()}
    used = rows["aten::matmul"].device_memory_usage
    if used == 0:
        raise NotImplementedError("The allocator reports nothing to the profiler")
    assert used >= MiB, f"A result of 1 MiB counts as {used} bytes"

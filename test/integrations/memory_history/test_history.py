import gc
import pickle
import re

import pytest
import torch

from openreg._testing import hold

DEVICE = "openreg"
memory = torch.openreg.memory


@pytest.fixture
def record():
    gc.collect()  # Or the frees of another test's garbage could enter the history.
    torch.openreg.empty_cache()
    yield lambda **options: memory._record_memory_history(**{"stacks": "python", **options})
    memory._record_memory_history(None)


def trace():
    return memory._snapshot()["device_traces"][0]


def block_at(address):
    (block,) = (
        block
        for segment in torch.openreg.memory_snapshot()
        for block in segment["blocks"]
        if block["address"] == address
    )
    return block


def allocate_here(size):
    return torch.empty(size, dtype=torch.uint8, device=DEVICE)


def test_the_life_of_a_block(record):
    record()
    size = (64 << 20) + 1
    x = allocate_here(size)
    address = x.data_ptr()
    block = block_at(address)
    assert (block["state"], block["requested_size"]) == ("active_allocated", size)
    assert (block["frames"][0]["name"], block["frames"][0]["filename"]) == (
        "allocate_here",
        __file__,
    )
    del x
    torch.openreg.empty_cache()
    entries = trace()
    assert [(entry["action"], entry["addr"], entry["size"]) for entry in entries] == [
        ("segment_alloc", address, 66 << 20),
        ("alloc", address, size),
        ("free_requested", address, size),
        ("free_completed", address, size),
        ("segment_free", address, 66 << 20),
    ]
    assert entries[1]["frames"] == block["frames"]
    assert entries[2]["frames"][0]["name"] == "test_the_life_of_a_block"


def test_a_fallback_has_its_result_in_the_history_and_no_scratch_space(record, fallback):
    x = torch.ones(30, 30, device=DEVICE)
    record()
    y = x.logsumexp(0).flip(0)
    allocation = [entry for entry in trace() if entry["action"] == "alloc"][-1]
    assert (allocation["addr"], allocation["size"]) == (y.data_ptr(), 120)
    assert allocation["frames"][0]["filename"] == __file__
    actions = [entry["action"] for entry in trace()]
    assert actions.count("alloc") - actions.count("free_completed") == 1


def test_the_snapshot_agrees_with_the_statistics():
    side = torch.openreg.Stream()
    tensors = [allocate_here(size) for size in (1, 700, 3 << 20, 5000)]
    address = tensors[1].data_ptr()
    with hold(side):
        tensors.pop(1).record_stream(side)
        assert block_at(address)["state"] == "active_pending_free"
        segments = [each for each in torch.openreg.memory_snapshot() if each["device"] == 0]
        stats = torch.openreg.memory_stats()
    for key, name in {
        "total_size": "reserved",
        "allocated_size": "allocated",
        "active_size": "active",
        "requested_size": "requested",
    }.items():
        assert sum(segment[key] for segment in segments) == stats[f"{name}_bytes.all.current"]


def test_running_out_of_memory_is_recorded(record):
    record()
    with pytest.raises(torch.OutOfMemoryError):
        allocate_here(1 << 50)
    (entry,) = trace()
    assert (entry["action"], entry["size"]) == ("oom", 1 << 50)
    assert entry["device_free"] == torch.openreg.mem_get_info()[0]
    assert entry["frames"][0]["name"] == "allocate_here"


@pytest.mark.parametrize(
    ("options", "on_block", "entries"),
    [
        ({"enabled": "state"}, True, []),
        ({"context": None}, False, [False, False]),
        ({"context": "state"}, True, [False, False]),
        ({"context": "alloc"}, True, [True, False]),
        ({"enabled": True}, True, [True, True]),
        ({"context": "alloc", "max_entries": 1}, True, [False]),
    ],
)
def test_the_options_choose_what_has_a_stack(record, options, on_block, entries):
    record(skip_actions=["segment_alloc", "free_completed"], **options)
    x = allocate_here(8)
    assert bool(block_at(x.data_ptr())["frames"]) == on_block
    del x
    assert [bool(entry["frames"]) for entry in trace()] == entries


def test_a_freed_segment_names_the_call_that_emptied_the_cache(record):
    allocate_here(64 << 20)
    record(stacks="python")
    torch.openreg.empty_cache()
    freed = [entry for entry in trace() if entry["action"] == "segment_free"]
    assert {entry["frames"][0]["name"] for entry in freed} == {"empty_cache"}


def test_backward_has_cpp_frames(record):
    x = torch.ones(3, device=DEVICE, requires_grad=True)
    record(stacks="all", context="state")
    x.sin().sum().backward()
    assert any("SinBackward" in frame["name"] for frame in block_at(x.grad.data_ptr())["frames"])


def test_bad_options_change_nothing_and_stopping_forgets(record):
    record()
    allocate_here(8)
    for options in (
        {"enabled": "some"},
        {"context": "free"},
        {"stacks": "cpp"},
        {"max_entries": -1},
        {"skip_actions": ["allocate"]},
    ):
        with pytest.raises(ValueError, match=next(iter(options))):
            record(clear_history=True, **options)
    assert trace()
    record(enabled=None)
    allocate_here(8)
    assert trace() == []


def test_undoing_the_history_keeps_every_block_inside_a_segment(record, fallback):
    """The viewer's Allocator State History does this, and fails at a step that does not fit."""
    older = [allocate_here(3 << 20) for _ in range(2)]
    record()
    older.pop()
    allocate_here(64 << 20)  # A segment of its own, which `empty_cache` frees.
    side = torch.openreg.Stream()
    torch.ones(700, 700, device=DEVICE).logsumexp(0).sort()[0].untyped_storage().resize_(9 << 20)
    torch.openreg.empty_cache()
    with hold(side):
        allocate_here(100).record_stream(side)
        snapshot = memory._snapshot()

    final = [each for each in snapshot["segments"] if each["device"] == 0]
    segments = {each["address"]: each["total_size"] for each in final}
    blocks = {b["address"] for each in final for b in each["blocks"] if b["state"] != "inactive"}
    entries = snapshot["device_traces"][0]
    assert {"segment_alloc", "segment_free", "free_completed"} < {e["action"] for e in entries}
    for entry in reversed(entries):
        address = entry["addr"]
        match entry["action"]:
            case "alloc":
                blocks.remove(address)
            case "free_requested":
                assert address in blocks
            case "free_completed":
                assert address not in blocks
                blocks.add(address)
            case "segment_alloc":
                assert segments.pop(address) == entry["size"]
            case "segment_free":
                segments[address] = entry["size"]
        for block in blocks:
            assert any(0 <= block - start < size for start, size in segments.items())
    assert older[0].data_ptr() in blocks


def test_a_dump_gives_the_viewer_a_device_and_settings_before_any_allocation(run_python, tmp_path):
    run_python("import openreg, torch; torch.openreg.memory._dump_snapshot('empty.pickle')")
    snapshot = pickle.loads((tmp_path / "empty.pickle").read_bytes())
    assert [entry["action"] for entry in snapshot["device_traces"][0]] == ["snapshot"]
    assert snapshot["allocator_settings"]["expandable_segments"] is False


def test_the_summary_shows_the_statistics():
    x = torch.empty(64 << 20, dtype=torch.uint8, device="openreg:1")
    summary = torch.openreg.memory_summary(x.device)
    assert "openreg:1" in summary
    current = float(re.search(r"Allocated memory +([\d.]+) MiB", summary)[1])
    assert current == round(torch.openreg.memory_allocated(1) / (1 << 20), 1)
    assert "large pool" in summary
    assert "large pool" not in torch.openreg.memory_summary(abbreviated=True)


def test_importing_the_module_by_name_keeps_its_history_functions():
    from torch.openreg.memory import _snapshot

    assert _snapshot is torch.openreg.memory._snapshot

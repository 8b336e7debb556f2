"""`openreg check` passes a generated backend, and names each fault that is planted in it."""

import json
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

PLANTER = Path(__file__).parents[1] / "check" / "planted_faults.py"

# By fault: a quick check that must fail, its status, and a pattern for its message.
FINDINGS = {
    "set_device_does_nothing": (
        "devices/new_tensors_go_to_the_current_device[index]",
        "wrong",
        "Expected 1, but got 0",
    ),
    "memory_leaks": (
        "memory/allocated_bytes_follow_the_tensors",
        "wrong",
        r"Expected \d+, but got",
    ),
    "out_of_memory_has_another_type": (
        "memory/too_large_an_allocation_raises_and_the_device_recovers",
        "wrong",
        "driver error 2",
    ),
    "copy_ignores_the_strides_of_its_target": (
        "copies/a_write_through_an_alias_changes_the_base[as_strided]",
        "wrong",
        "not equal",
    ),
    "resize_loses_the_contents": (
        "copies/growing_keeps_the_contents[tensor]",
        "wrong",
        r"but got \[0.0, 0.0",
    ),
    "event_completes_early": (
        "streams/an_event_completes_after_the_work_before_it[query]",
        "wrong",
        "completed before",
    ),
    "stream_does_not_wait": (
        "streams/waiting_orders_two_streams[wait_event,same-device]",
        "wrong",
        "ran ahead",
    ),
    "record_stream_does_nothing": (
        "streams/record_stream_delays_the_reuse_of_memory",
        "wrong",
        "was reused",
    ),
    "seed_is_ignored": ("rng/the_seed_decides_the_numbers[uniform]", "wrong", "Equal seeds"),
    "draws_from_the_cpus_generator": (
        "rng/a_draw_leaves_the_cpus_generator_alone[normal]",
        "wrong",
        "CPU's generator",
    ),
    "checkpoints_load_onto_the_first_device": (
        "serialization/device_values_and_strides_survive[save,float32]",
        "wrong",
        "index=0",
    ),
    "mixed_devices_are_accepted": (
        "device-rules/an_operand_elsewhere_is_refused[mm,cpu]",
        "wrong",
        "was accepted",
    ),
    "out_is_not_resized": ("operators/out_is_resized[add]", "wrong", r"shape': \(0,\)"),
    "batch_norm_statistics_are_stale": (
        "operators/batch_norm_updates_its_running_statistics",
        "wrong",
        "running_mean",
    ),
    "attention_returns_garbage": (
        "operators/attention_matches_the_cpu[causal]",
        "wrong",
        "output differs in",
    ),
    "erf_is_approximate": ("operators/opinfo[erf,float32]", "wrong", "result differs in"),
    "sin_overwrites_its_input": ("operators/opinfo[sin,float32]", "wrong", r"storage of args\[0\]"),
    "cumsum_is_missing": ("operators/out_is_resized[cumsum]", "not-implemented", "no kernel"),
    "sum_crashes": ("operators/out_is_resized[sum]", "crashed", "signal 11"),
    "cat_hangs": ("operators/out_is_resized[cat]", "timed-out", "within 3 s"),
    "relu_passes_every_gradient": (
        "autograd/opinfo[nn.functional.relu,float32]",
        "wrong",
        "gradients",
    ),
    "autocast_forgets_softmax": (
        "amp/sensitive_operators_run_in_float32[float16]",
        "wrong",
        "softmax ran in",
    ),
    "overflow_goes_unreported": (
        "amp/a_step_that_overflows_is_skipped[SGD,loop]",
        "wrong",
        "was taken",
    ),
    "kernels_are_not_tied_to_their_operator": (
        "profiler/an_operator_has_the_time_of_its_kernel",
        "wrong",
        "matmul has 0",
    ),
    "select_scatter_drops_its_source": (
        "compile/a_write_to_an_input_is_kept[aot_eager]",
        "wrong",
        "result.output differs in",
    ),
    "all_reduce_does_nothing": (
        "distributed/all_reduce[SUM,float32]",
        "wrong",
        r"Rank \d: .*not equal",
    ),
    "one_rank_crashes": ("distributed/reduce", "crashed", "Rank 1: .*signal 6"),
}


def check(backend, tmp_path, *options, **env):
    report = tmp_path / "report.json"
    options = "check", "--device", "acme", "--quick", "--json", report, *options
    result = backend.openreg(*options, check=False, **env)
    assert report.exists(), result.stderr
    return result, json.loads(report.read_text())


def test_a_new_backend_passes_every_quick_check(acme, tmp_path):
    result, report = check(acme, tmp_path)
    assert (result.returncode, list(report["counts"])) == (0, ["passed"]), result.stdout
    assert {row["name"] for row in report["checks"]} >= {name for name, _, _ in FINDINGS.values()}


@pytest.mark.parametrize("fault", FINDINGS)
def test_a_planted_fault_is_found_and_named(acme, tmp_path, fault):
    name, status, message = FINDINGS[fault]
    options = ["--import", "acme", "--import", PLANTER.stem, "--only", name, "--jobs", "1"]
    if status == "timed-out":
        options += ["--timeout", "3"]
    path = f"{acme.env['PYTHONPATH']}:{PLANTER.parent}"
    result, report = check(acme, tmp_path, *options, PLANTED_FAULTS=fault, PYTHONPATH=path)
    (row,) = report["checks"]
    assert (result.returncode, row["status"]) == (1, status), result.stdout
    assert re.search(message, row["message"]), row["message"]
    assert f"{status.upper()} {name}" in result.stdout

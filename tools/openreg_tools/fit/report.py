"""Turns what the processes of a dry run found into a verdict. docs/fit.md has the fields."""

import math
import signal
from typing import Any

import openreg
from openreg.tooling.programs import format_size
from openreg_tools.fit import advice, cards, expandable, history, holders
from openreg_tools.fit.findings import Process, Run

Report = dict[str, Any]

FORMAT_VERSION = 1
FITS, DOES_NOT_FIT, FAILED = "fits", "does not fit", "failed"
# What CUDA's context and its loaded kernels take outside the allocator. An estimate.
CONTEXT = 512 << 20
# How far the context and the libraries' workspaces may be from their estimates.
UNCERTAINTY = 1 << 30
_NCCL_BUFFERS = 1 << 30
_LAUNCHER_ERRORS = "CalledProcessError", "ChildFailedError"


def has_failed(run: Run) -> bool:
    return _failure(run) is not None


def _causes(run: Run) -> list[str]:
    """The errors that may have ended the run, the likeliest first."""
    failures = [(each, each.failure) for each in run.processes if each.failure]
    causes = [failure for process, failure in failures if process.devices]
    own = [failure for process, failure in failures if process.id == run.script]
    # A process that used no device, such as a probe for a feature, may fail without harm.
    # It counts when the script is a launcher, whose error only says that a child has failed.
    if any(failure.startswith(_LAUNCHER_ERRORS) for failure in own):
        latest_first = sorted(failures, key=lambda each: -each[0].lifetime[1])
        causes += [each for _, each in latest_first if not each.startswith(_LAUNCHER_ERRORS)]
    return causes + own


def _failure(run: Run) -> str | None:
    failures = _causes(run)
    if run.status is not None and run.status < 0:
        return f"the script was killed by {signal.Signals(-run.status).name}"
    if run.status:
        return f"the script ended with status {run.status}" + "".join(
            f", after {each}" for each in failures[:1]
        )
    return f"the run met {failures[0]}" if failures else None


def _reason_for_no_verdict(run: Run, report: Report) -> str | None:
    for guess in report.get("guesses", []):
        if guess["kind"] == "unbounded":
            return (
                f"at {guess['line']}, the size of {guess['operator']}'s result depends on values "
                "that were not computed, and has no known bound"
            )
    if failure := _failure(run):
        return failure
    if "needed" not in report:
        return "the script ended without using the GPU"
    return None


def _is_too_large(report: Report) -> bool:
    return bool(report["headroom"] < 0 or report["ran_out"])


def _room(capacity: int, device: dict[str, Any]) -> int:
    return max(int(device.get("own_limit") or capacity - CONTEXT), 0)


def _reserve_expandably(capacity: int, device: dict[str, Any], slack: int) -> None:
    """The run had segments of fixed sizes. `slack` is a page of each size."""
    lifetimes = [
        (start, end or math.inf, size, stream)
        for start, end, size, stream, *_ in device.get("allocations", [])
    ]
    replayed = expandable.replay(lifetimes, [_room(capacity, device)])
    device["peak_reserved"] = max(device["peak_allocated"] + slack, *replayed)


def _held_by_others(run: Run, process: Process, index: int) -> int:
    """The most that other processes on the same device may have held meanwhile."""
    start, end = process.lifetime
    return sum(
        device["peak_reserved"] + CONTEXT
        for other in run.processes
        for device in other.devices
        if other is not process
        and (other.visible_devices, device["index"]) == (process.visible_devices, index)
        and other.lifetime[0] < end
        and start < other.lifetime[1]
    )


def _notes(run: Run, process: Process, others: int) -> list[str]:
    notes = [note for each in run.processes for note in each.notes]
    if process.has_skipped_collectives:
        notes.append(
            "Collectives were skipped. NCCL's own buffers, often 0.5 to 1 GiB, are not counted."
        )
    if run.skipped_download:
        notes.append(
            f"{format_size(run.skipped_download)} of weights were not downloaded, and were zeros."
        )
    if others:
        notes.append("Other processes used the same device. Their peaks count as uncertainty.")
    return list(dict.fromkeys(notes))


def _fullest(run: Run) -> tuple[Process, dict[str, Any]]:
    return max(
        ((process, device) for process in run.processes for device in process.devices),
        key=lambda each: (each[0].ran_out is not None, each[1]["peak_reserved"]),
    )


def _names(process: Process, device: dict[str, Any]) -> Report:
    modules = [history.Module(**each) for each in process.timeline.get("modules", [])]
    held = device.get("holders", [])
    ran_out = process.ran_out and process.ran_out | {"module": None}
    if ran_out and process.ran_out_module:
        is_only_model = holders.has_one_model(held, modules)
        ran_out["module"] = holders.name(modules[process.ran_out_module], is_only_model)
    return {"holders": holders.describe(held, modules), "ran_out": ran_out}


def _estimates(report: Report, run: Run) -> Report:
    """What the run's allocations say about other cards, and about changes to the script."""
    process, device = _fullest(run)
    if "allocations" not in device:  # The process was killed.
        return {"cards": [], "advice": []}
    past = history.read(device, process.timeline, process.expandable_slack is not None)
    found: Report = {"cards": [], "advice": []}
    if device["own_limit"] is None:  # Its share of another card is not known.
        found["cards"] = cards.compare(report, past, process.timeline["kernel_kinds"])
        fitting = (each["card"] for each in found["cards"] if each["verdict"] == FITS)
        found["smallest_card"] = next(fitting, None)
    if _is_too_large(report) or report["doubtful"]:
        room = _room(report["capacity"], device)
        card = advice.Card(room, CONTEXT, report["uncertainty"], _NCCL_BUFFERS)
        peaks = report["peak_allocated"], report["peak_reserved"]
        found["advice"] = advice.Adviser(past, card, *peaks).advise()
    return found


def _figures(capacity: int, run: Run) -> Report:
    """Of the fullest device."""
    process, device = _fullest(run)
    needed = device["peak_reserved"] + CONTEXT
    others = _held_by_others(run, process, device["index"])
    uncertainty = UNCERTAINTY + others + (_NCCL_BUFFERS if process.has_skipped_collectives else 0)
    headroom = capacity - needed
    cut_short = next((each for each in (process, *run.processes) if each.is_cut_short), None)
    by_size = sorted(openreg.known_cards().values(), key=lambda card: card.total_memory)
    large_enough = [card.key for card in by_size if card.total_memory >= needed + uncertainty]
    return {
        "needed": needed,
        "headroom": headroom,
        "context": CONTEXT,
        "uncertainty": uncertainty,
        "doubtful": -UNCERTAINTY < headroom < uncertainty,
        "device": device["index"],
        "peak_allocated": device["peak_allocated"],
        "peak_reserved": device["peak_reserved"],
        "uses": device["uses"],
        "lines": device["lines"],
        **_names(process, device),
        "caught": sum(each.raised for each in run.processes),
        "smallest_card": large_enough[0] if large_enough else None,
        "stopped": (cut_short or process).stopped,
        "complete": cut_short is None,
        "steps": process.steps,
        "unused_optimizers": process.unused_optimizers,
        "guesses": [guess for each in run.processes for guess in each.guesses],
        "notes": _notes(run, process, others),
    }


def build(card: str, capacity: int, run: Run) -> Report:
    report: Report = {"format_version": FORMAT_VERSION, "card": card, "capacity": capacity}
    for process in run.processes:
        if process.expandable_slack is not None:
            for device in process.devices:
                _reserve_expandably(capacity, device, process.expandable_slack)
    if any(each.devices for each in run.processes):
        report |= _figures(capacity, run)
    reason = _reason_for_no_verdict(run, report)
    if reason is None:
        report |= _estimates(report, run)
        return report | {"verdict": DOES_NOT_FIT if _is_too_large(report) else FITS}
    report |= {"verdict": FAILED, "reason": reason, "notes": report.get("notes", [])}
    if has_failed(run):
        report["last_guess"] = next(reversed(report.get("guesses", [])), None)
        report["notes"] += filter(None, [run.sandbox_note])
    return report

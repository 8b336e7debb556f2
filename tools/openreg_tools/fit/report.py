"""Turns what the processes of a dry run found into a verdict, as JSON and as text."""

import os
import signal
import sysconfig
from typing import Any

from openreg._C.cards import chosen
from openreg._integrations.memory_history.summary import format_size
from openreg._simulator.cards import CARDS

Report = dict[str, Any]

FORMAT_VERSION = 1
FITS, DOES_NOT_FIT, FAILED = "fits", "does not fit", "failed"
# What CUDA's context and its loaded kernels take outside the allocator. An estimate.
CONTEXT = 512 << 20
# An expandable segment is mapped in pages, of one size for small blocks and one for large.
_PAGES = (2 + 20) << 20
_SHOWN_LINES = 5
_GUESSES = {
    "read": "read a guess",
    "shape": "took the largest size that it could have",
    "computed": "has no meta kernel, and ran on blank memory",
}


def _failure(status: int, used_a_device: bool) -> str | None:
    if status < 0:
        return f"the script was killed by {signal.Signals(-status).name}"
    if status > 0:
        return f"the script ended with status {status}"
    return None if used_a_device else "the script ended without using the GPU"


def build(capacity: int, status: int, processes: list[Report]) -> Report:
    """The figures are those of the fullest device."""
    key = str(chosen())
    report: Report = {"format_version": FORMAT_VERSION, "card": key, "capacity": capacity}
    devices = [(device, each) for each in processes for device in each["devices"]]
    if failure := _failure(status, bool(devices)):
        return report | {"verdict": FAILED, "reason": failure}
    for device, process in devices:
        if process["expandable_segments"]:
            device["peak_reserved"] = device["peak_allocated"] + _PAGES
    device, process = max(
        devices, key=lambda each: (bool(each[0]["ran_out"]), each[0]["peak_reserved"])
    )
    needed = device["peak_reserved"] + CONTEXT
    large_enough = [name for name, card in CARDS.items() if card["total_memory"] >= needed]
    notes = dict.fromkeys(note for each in processes for note in each["notes"])
    if process["expandable_segments"]:
        notes["With expandable segments, reserved memory is estimated as having no gaps."] = None
    return report | {
        "verdict": FITS if needed <= capacity and not device["ran_out"] else DOES_NOT_FIT,
        "needed": needed,
        "headroom": capacity - needed,
        "context": CONTEXT,
        "device": device.pop("index"),
        **device,
        "smallest_card": min(
            large_enough, key=lambda each: CARDS[each]["total_memory"], default=None
        ),
        **{name: process[name] for name in ("stopped", "steps", "guesses")},
        "notes": list(notes),
    }


def _short(text: str) -> str:
    for folder in (sysconfig.get_path("purelib"), os.getcwd()):
        text = text.replace(os.path.join(folder, ""), "") if folder != "/" else text
    return text


def _row(label: str, size: int, remark: str = "") -> str:
    return f"  {label:<18}{format_size(size):>11}  {remark}".rstrip()


def _headline(report: Report) -> str:
    card = f"{report['card']} ({format_size(report['capacity'])})"
    needs = f"It needs {format_size(report['needed'])}"
    if report["verdict"] == FITS:
        return f"Verdict: fits on {card}. {needs}, which leaves {format_size(report['headroom'])}."
    if report["headroom"] >= 0:
        return (
            f"Verdict: does not fit in the share of {card} that the script allows itself. {needs}."
        )
    return f"Verdict: does not fit on {card}. {needs}, {format_size(-report['headroom'])} too much."


def render(report: Report) -> str:
    if report["verdict"] == FAILED:
        return f"No verdict: {report['reason']}."
    lines = []
    if search := report.get("search"):
        found = search["largest"] is not None
        lines += [
            f"The largest {search['name']} that fits is {search['largest']}."
            if found
            else f"No {search['name']} in the range fits. This is the report of the smallest."
        ]
    lines += [_headline(report)]
    if ran_out := report["ran_out"]:
        lines += [
            f"It would run out at {ran_out['line']}, asking for {format_size(ran_out['bytes'])}."
        ]
    lines += [
        f"Smallest listed card that would do: {report['smallest_card'] or 'none'}.",
        "",
        _row("Peak allocated", report["peak_allocated"]),
        *(_row(f"  {use.replace('_', ' ')}", size) for use, size in report["uses"].items()),
        _row("Peak reserved", report["peak_reserved"]),
        _row("CUDA's context", report["context"], "an estimate"),
        "",
        "Lines that hold most at the peak:",
        *(
            _row(each["use"].replace("_", " "), each["bytes"], each["line"])
            for each in report["lines"][:_SHOWN_LINES]
        ),
    ]
    if report["guesses"]:
        lines += ["", "Values that a dry run cannot know:"]
        lines += [
            f"  {each['line']}: {each['operator']} {_GUESSES[each['kind']]}"
            for each in report["guesses"]
        ]
    lines += ["", f"The run stopped because {report['stopped']}.", *report["notes"]]
    return _short("\n".join(lines))

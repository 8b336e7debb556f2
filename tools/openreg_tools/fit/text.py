"""The report as the command prints it."""

import os
import re

from openreg.tooling.programs import format_size
from openreg_tools.fit.report import FAILED, FITS, Report

_SHOWN_LINES = 5
_SHOWN_GUESSES = 8
_GUESSES = {
    "read": "read a guess",
    "shape": "took the largest size that it could have",
    "unbounded": "has a size with no known bound",
    "computed": "has no meta kernel, and ran on blank memory",
}


def _short(text: str) -> str:
    text = re.sub(r"/\S*/(site|dist)-packages/", "", text)
    return text if os.getcwd() == "/" else text.replace(os.path.join(os.getcwd(), ""), "")


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def _row(label: str, size: int, remark: str = "") -> str:
    return f"  {label:<18}{format_size(size):>11}  {remark}".rstrip()


def _guess(guess: Report) -> str:
    return f"{guess['line']}: {guess['operator']} {_GUESSES[guess['kind']]}"


def _coverage(report: Report) -> str:
    if report["complete"]:
        return ""
    if report["steps"] == 0:
        return f", for what ran before {report['stopped']}"
    unused = report["unused_optimizers"]
    without = f" and without {_count(unused, 'optimizer')} yet to step" if unused else ""
    return f", for the first {_count(report['steps'], 'optimizer step')} only{without}"


def _verdict(report: Report) -> str:
    """One line, that holds every reservation."""
    if report["verdict"] == FAILED:
        return f"No verdict: {report['reason']}."
    card = f"{report['card']} ({format_size(report['capacity'])})"
    is_bound = any(each["kind"] == "shape" for each in report["guesses"])
    needs = f"It needs {'up to ' if is_bound else ''}{format_size(report['needed'])}"
    headroom = report["headroom"]
    if report["verdict"] == FITS:
        line = f"fits on {card}{_coverage(report)}. {needs}, which leaves {format_size(headroom)}."
    elif headroom >= 0:
        line = f"does not fit in the share of {card} that the script allows itself. {needs}."
    else:
        line = f"does not fit on {card}{_coverage(report)}. {needs}, "
        line += f"{format_size(-headroom)} too much."
    if report["doubtful"]:
        uncertainty = format_size(report["uncertainty"])
        line += f" That is doubtful, being within the uncertainty of {uncertainty}."
    if report["caught"]:
        line += f" The script caught {_count(report['caught'], 'out-of-memory error')} on the way."
    if lines := {each["line"] for each in report["guesses"]}:
        line += f" {_count(len(lines), 'line')} used guessed values."
    return f"Verdict: {line}"


def _figures(report: Report) -> list[str]:
    lines = [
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
        # Those that decide a size come first.
        guesses = sorted(report["guesses"], key=lambda each: each["kind"] == "read")
        lines += [f"  {_guess(each)}" for each in guesses[:_SHOWN_GUESSES]]
        if len(guesses) > _SHOWN_GUESSES:
            lines.append(f"  and {len(guesses) - _SHOWN_GUESSES} more, which --json lists")
    return [*lines, ""]


def render(report: Report) -> str:
    lines = []
    if (search := report.get("search")) and search["largest"] is None:
        lines.append(
            f"No {search['name']} in the range surely fits. This is the smallest's report."
        )
    elif search:
        lines.append(f"The largest {search['name']} that fits is {search['largest']}.")
    lines.append(_verdict(report))
    if guess := report.get("last_guess"):
        lines.append(f"A guess may be the cause. The last was at {_guess(guess)}.")
    if ran_out := report.get("ran_out"):
        size = format_size(ran_out["bytes"])
        lines.append(f"It would run out at {ran_out['line']}, asking for {size}.")
    if report["verdict"] != FAILED:
        lines.append(f"Smallest listed card that would do: {report['smallest_card'] or 'none'}.")
        lines += [*_figures(report), f"The run stopped because {report['stopped']}."]
    elif "needed" in report:
        lines += [f"Until then it needed {format_size(report['needed'])}.", *_figures(report)]
    return _short("\n".join([*lines, *report["notes"]]).rstrip())

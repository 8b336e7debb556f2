"""The report as the command prints it."""

import os
import re

from openreg.tooling.programs import format_size
from openreg_tools.fit.report import DOES_NOT_FIT, FAILED, FITS, Report

_SHOWN_HOLDERS = 8
_SHOWN_LINES = 3
_SHOWN_GUESSES = 8
_MEANINGLESS = (
    "Times and losses that the script printed mean nothing, since its large kernels were skipped."
)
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
        return f"No verdict: {report['reason'].rstrip('.!')}."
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


def _is_in_library(line: str) -> bool:
    return re.search(r"/(site|dist)-packages/", line) is not None


def _holder(holder: Report) -> str:
    use, where = holder["use"].replace("_", " "), holder.get("module") or holder["line"]
    if _is_in_library(where):
        where = f"in {_short(where).partition('/')[0]}, outside any module"
    return _row(use, holder["bytes"], where)


def _shortage(ran_out: Report) -> str:
    place = f"at {ran_out['line']}"
    if ran_out["module"] and _is_in_library(ran_out["line"]):
        place = f"in {ran_out['module']}"
    return f"It would run out {place}, asking for {format_size(ran_out['bytes'])}."


def _advice(report: Report) -> list[str]:
    if not report["advice"]:
        return []
    lines = ["", "What would help, as estimated from this run:"]
    lines.append(f"  {'saves':>10}  {'then needs':>10}")
    for each in report["advice"]:
        *first, last = [change["text"] for change in each["changes"]]
        text = f"together: {', '.join(first)} and {last}" if first else last
        sizes = f"{format_size(each['saves']):>10}  {format_size(each['needed']):>10}"
        lines.append(f"  {sizes}  {each['verdict']:<12}  {text}")
    return lines


def _cards(report: Report) -> list[str]:
    rows = [each for each in report["cards"] if each["verdict"] != DOES_NOT_FIT]
    if not rows:
        return []
    lines = ["Cards that it fits, as estimated from this run:"]
    lines.append(f"  {'':<10}{'memory':>10}  {'needs':>10}")
    for each in rows:
        remarks = [] if each["verdict"] == FITS else [each["verdict"]]
        if each["other_kernels"]:
            remarks.append(f"other kernels for {' and '.join(each['other_kernels'])}")
        sizes = f"{format_size(each['capacity']):>10}  {format_size(each['needed']):>10}"
        lines.append(f"  {each['card']:<10}{sizes}  {'; '.join(remarks)}".rstrip())
    return [*lines, ""]


def _figures(report: Report) -> list[str]:
    lines = [
        "",
        _row("Peak allocated", report["peak_allocated"]),
        *(_row(f"  {use.replace('_', ' ')}", size) for use, size in report["uses"].items()),
        _row("Peak reserved", report["peak_reserved"]),
        _row("CUDA's context", report["context"], "an estimate"),
        "",
        "What holds most at the peak:",
        *(_holder(each) for each in report["holders"][:_SHOWN_HOLDERS]),
    ]
    own = [each for each in report["lines"][:_SHOWN_HOLDERS] if not _is_in_library(each["line"])]
    if own and any(each["module"] for each in report["holders"]):
        lines += ["", "Your lines that hold most:", *map(_holder, own[:_SHOWN_LINES])]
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
        lines.append(_shortage(ran_out))
    if report["verdict"] != FAILED:
        lines.append(f"Smallest listed card that would do: {report['smallest_card'] or 'none'}.")
        lines += [*_advice(report), *_figures(report), *_cards(report)]
        lines += [f"The run stopped because {report['stopped']}.", _MEANINGLESS]
    elif "needed" in report:
        lines += [f"Until then it needed {format_size(report['needed'])}.", *_figures(report)]
    return _short("\n".join([*lines, *report["notes"]]).rstrip())

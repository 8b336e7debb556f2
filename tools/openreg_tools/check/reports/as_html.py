"""The HTML report: one file, with no script and nothing to fetch.

The page is built as a tree, so no text from a backend or a user can become markup.
"""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from openreg_tools.check.reports.terminal import describe, headline
from openreg_tools.check.results import Row, Run, tally

_STYLE = """
:root { color-scheme: light dark; --good: #1a7f37; --bad: #cf222e; --line: #8884; }
@media (prefers-color-scheme: dark) { :root { --good: #3fb950; --bad: #ff7b72; } }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; }
th, td { padding: .25rem .9rem; text-align: right; border-bottom: 1px solid var(--line); }
th:first-child, td:first-child { text-align: left; padding-left: 0; }
a { color: inherit; }
details { border-bottom: 1px solid var(--line); padding: .3rem 0; }
h2 { font-size: 1.15rem; margin: 1.5rem 0 0; }
summary { cursor: pointer; overflow-wrap: anywhere; }
summary span { display: block; margin-left: 1rem; }
details:not([open]) span { white-space: nowrap; overflow: hidden; text-overflow: ellipsis; }
pre { background: #8882; padding: .7rem; overflow-x: auto; font-size: 13px; }
b { margin-right: .6rem; }
.good { color: var(--good); }
.bad { color: var(--bad); }
"""


def _add(parent: Element, tag: str, text: str = "", style: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, attributes | ({"class": style} if style else {}))
    element.text = text
    return element


def _style_of(rows: list[Row]) -> str:
    return "bad" if any(row.fails_the_run for row in rows) else "good"


def _add_table(body: Element, run: Run) -> None:
    verdicts = tally(run.rows)
    table = _add(body, "table")
    head = _add(table, "tr")
    for title in ("area", *verdicts):
        _add(head, "th", title)
    for area, rows in run.by_area().items():
        line, counts = _add(table, "tr"), tally(rows)
        _add(_add(line, "td", style=_style_of(rows)), "a", area, href=f"#{area}")
        for verdict in verdicts:
            _add(line, "td", str(counts.get(verdict, "")))


def _add_row(parent: Element, row: Row) -> None:
    details = _add(parent, "details")
    summary = _add(details, "summary")
    _add(summary, "b", row.verdict, "bad" if row.fails_the_run else "")
    _add(summary, "code", row.check.name)
    _add(summary, "span", row.explanation)
    if row.verdict == "expected-failure":
        _add(details, "p", f"It is {row.status.value}, as expected: {row.expected}")
    if row.script:
        _add(details, "p", f"See {row.check.guide}. To reproduce it:")
        _add(details, "pre", row.script)
    if row.details:
        _add(details, "pre", row.details)


def render(run: Run) -> str:
    title = f"{run.target.device_type} {'passes' if run.passed else 'fails'}"
    page = Element("html", lang="en")
    head = _add(page, "head")
    _add(head, "meta", charset="utf-8")
    _add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", f"openreg check: {title}")
    _add(head, "style", _STYLE)
    body = _add(page, "body")
    _add(body, "h1", title, "good" if run.passed else "bad")
    _add(body, "p", headline(run))
    for message in run.problems:
        _add(body, "p", message, "bad")
    _add_table(body, run)
    for area, rows in run.by_area().items():
        _add(body, "h2", area, id=area)
        for row in sorted(rows, key=lambda row: not row.fails_the_run):
            if row.verdict != "passed":
                _add_row(body, row)
        if passed := [row for row in rows if row.verdict == "passed"]:
            details = _add(body, "details")
            _add(details, "summary", describe(passed), "good")
            _add(details, "pre", "\n".join(row.check.name for row in passed))
    return f"<!DOCTYPE html>\n{ElementTree.tostring(page, 'unicode', method='html')}\n"

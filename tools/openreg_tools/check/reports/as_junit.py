"""The JUnit report: a suite for each area. It has a failure or an error if the run fails."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from openreg_tools.check.results import NOTHING_COMPARED, Row, Run

_TAGS = {
    "skipped": "skipped",
    "expected-failure": "skipped",
    "not-implemented": "failure",
    "wrong": "failure",
    "unexpected-pass": "failure",
    "crashed": "error",
    "timed-out": "error",
    "not-run": "error",
}


def _add_case(suite: Element, row: Row, device_type: str) -> None:
    case = SubElement(
        suite,
        "testcase",
        classname=f"{device_type}.{row.check.area}",
        name=row.check.name,
        time=f"{row.seconds:.3f}",
    )
    if tag := _TAGS.get(row.verdict):
        message = row.expected if row.verdict == "expected-failure" else row.explanation
        result = SubElement(case, tag, type=row.verdict, message=message or "")
        if row.script:
            result.text = (
                f"{row.details}\n\nSee {row.check.guide}. To reproduce it:\n\n{row.script}"
            )


def render(run: Run) -> str:
    root = Element("testsuites", name=run.target.device_type, time=f"{run.seconds:.3f}")
    for area, rows in run.by_area().items():
        seconds = sum(row.seconds for row in rows)
        suite = SubElement(root, "testsuite", name=area, time=f"{seconds:.3f}")
        for row in rows:
            _add_case(suite, row, run.target.device_type)
    if run.stale:
        suite = SubElement(root, "testsuite", name="expected-failures")
        for message in run.stale:
            case = SubElement(suite, "testcase", classname="expected-failures", name=message)
            SubElement(case, "failure", type="stale", message=message)
    if run.compared_nothing:
        suite = SubElement(root, "testsuite", name="run")
        case = SubElement(suite, "testcase", name=NOTHING_COMPARED)
        SubElement(case, "failure", type="nothing-compared", message=NOTHING_COMPARED)
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *root):
        for attribute, tag in totals.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'

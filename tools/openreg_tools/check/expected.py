"""The file of expected failures. Each line is `PATTERN: reason` or `PATTERN (status): reason`."""

import re
from dataclasses import dataclass
from pathlib import Path

from openreg_tools.check import names
from openreg_tools.check.results import Row, Status, printable

_LINE = re.compile(
    r"""(?P<pattern>[^\s:#(\[]+(\[[^\]]*\])?)
    (\s*\((?P<status>[^)]*)\))?
    (\s*[:#]|\s+|$)[\s#]*(?P<reason>.*)""",
    re.VERBOSE,
)
_FAILURES = [each.value for each in Status if each.is_failure and each is not Status.NOT_RUN]


@dataclass(frozen=True)
class Expectation:
    where: str  # The file and the line.
    pattern: str
    status: Status | None  # Any failure, if `None`.
    reason: str


def _parse(where: str, line: str) -> Expectation:
    match = _LINE.fullmatch(line)
    if match is None:
        raise ValueError(f"expected 'NAME: reason', but found {line!r}")
    pattern = "".join(match["pattern"].split())
    names.validate(pattern)
    if not match["reason"]:
        raise ValueError(f"{pattern} has no reason. Write '{pattern}: why it fails'.")
    status = match["status"] and "-".join(match["status"].lower().split())
    if status is not None and status not in _FAILURES:
        raise ValueError(f"the status {match['status']!r} is not one of {', '.join(_FAILURES)}")
    return Expectation(
        where, pattern, Status(status) if status else None, printable(match["reason"])
    )


def read(path: Path) -> list[Expectation]:
    """Raises `ValueError`, with every bad line."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text. Save it in that encoding.")
    expectations, problems = [], []
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if line and not line.startswith("#"):
            try:
                expectations.append(_parse(f"{path}:{number}", line))
            except ValueError as error:
                problems.append(f"{path}:{number}: {error}")
    if problems:
        raise ValueError(printable("\n".join(problems)))
    return expectations


def reason_for(row: Row, expectations: list[Expectation]) -> str | None:
    """Why `row` is expected to fail. `None` if it is not, or if it failed in another way."""
    for each in expectations:
        in_another_way = row.status.is_failure and each.status not in (None, row.status)
        if not in_another_way and names.matches(each.pattern, row.check.name):
            return each.reason
    return None


def stale(expectations: list[Expectation], checks: list[names.Check], only: list[str]) -> list[str]:
    """A message for each entry that names none of `checks`, if all it could name were listed."""
    files = {each.family for each in checks if each.area == names.TORCH}
    unseen = [area for area in names.AREAS if files or (only and area not in only)]

    def is_in_view(pattern: str) -> bool:
        if pattern.partition("/")[0] == names.TORCH:
            has_every_file = bool(files) and (not only or names.TORCH in only)
            return has_every_file or pattern.partition("[")[0] in files
        return not any(names.may_match(pattern, area) for area in unseen)

    return [
        printable(f"{each.where}: {each.pattern} names no check")
        for each in expectations
        if is_in_view(each.pattern)
        and not any(names.matches(each.pattern, check.name) for check in checks)
    ]

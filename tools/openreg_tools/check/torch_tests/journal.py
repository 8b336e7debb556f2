"""The rows of a run so far, from which the same command goes on after an interruption."""

import contextlib
import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from openreg_tools.check.names import Check
from openreg_tools.check.results import Row, Status


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


class Journal:
    """A file in the working directory, with a line of JSON for each row."""

    def __init__(self, command: object, inputs: Iterable[Path]) -> None:
        """Rows count only while the files of `inputs` are as they were."""
        self.path = Path(f".openreg-check-{_digest(command)}.jsonl").absolute()
        self._stamp = _digest([(str(each), each.stat().st_mtime_ns) for each in sorted(inputs)])

    def read(self, checks: list[Check]) -> dict[Check, Row]:
        by_name, rows = {check.name: check for check in checks}, {}
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with contextlib.suppress(ValueError):  # The interruption may have cut a line.
                stamp, name, status, *fields = json.loads(line)
                if stamp == self._stamp and name in by_name:
                    rows[by_name[name]] = Row(by_name[name], Status(status), *fields)
        return rows

    def record(self, rows: Iterable[Row]) -> Iterator[Row]:
        with self.path.open("a", encoding="utf-8") as file:
            for row in rows:
                if row.status is not Status.NOT_RUN:
                    fields = row.check.name, row.status.value, row.message, row.details, row.seconds
                    print(f"\n{json.dumps([self._stamp, *fields])}", end="", file=file, flush=True)
                yield row

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)

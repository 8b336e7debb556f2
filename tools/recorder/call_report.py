"""Counts the calls of the sweeps that agree, and prints those that do not."""

from collections import Counter, defaultdict

from . import agreement
from .agreement import Verdict
from .expected import Known, is_known
from .recording import Outcomes


class CallReport:
    def __init__(self, known: list[Known]) -> None:
        self._known = known
        self._calls = 0
        self._decided: Counter[str] = Counter()
        self._differing: Counter[str] = Counter()
        # The differences that are not known, by their aspect, kind and operator.
        self._new: dict[tuple[str, str, str], list[tuple[str, Verdict]]] = defaultdict(list)

    def add(self, kind: str, first: Outcomes, second: Outcomes) -> None:
        for probe in first | second:
            left, right = (each.get(probe, {"absent": True}) for each in (first, second))
            if "calls" not in left or "calls" not in right:
                summaries = ["ran" if "calls" in each else each for each in (left, right)]
                if left != right:
                    self._note(kind, probe, "", Verdict("outcome", False, *summaries))
                continue
            # A call that only one has is the backward of a forward that differs.
            for call in filter(right["calls"].__contains__, left["calls"]):
                self._calls += 1
                for verdict in agreement.verdicts(left["calls"][call], right["calls"][call]):
                    self._note(kind, probe, call, verdict)

    def _note(self, kind: str, probe: str, call: str, verdict: Verdict) -> None:
        self._decided[verdict.aspect] += 1
        if verdict.agrees:
            return
        self._differing[verdict.aspect] += 1
        # Each peak counts in the table. One that is only a few bytes off needs no reason.
        needs_reason = verdict.aspect not in (agreement.KEPT, agreement.PEAK)
        if needs_reason and not is_known(self._known, verdict.aspect, f"{kind}/{probe}/{call}"):
            operator = probe.partition(" ")[0]
            self._new[verdict.aspect, kind, operator].append((f"{probe}/{call}", verdict))

    def print(self) -> bool:
        """Returns whether every difference is known."""
        for (aspect, kind, _), found in sorted(self._new.items()):
            name, verdict = found[0]
            others = f", and {len(found) - 1} more of this operator" if len(found) > 1 else ""
            print(f"\n{aspect}: {kind}/{name}{others}")
            print(f"    first:  {verdict.first}\n    second: {verdict.second}")
        if self._calls:
            print(f"\n{f'Of {self._calls:,} calls':<20}{'decided':>10}{'differ':>9}{'agree':>10}")
        for aspect in filter(self._decided.__contains__, agreement.ASPECTS):
            decided, differing = self._decided[aspect], self._differing[aspect]
            print(f"{aspect:<20}{decided:>10,}{differing:>9,}{1 - differing / decided:>10.3%}")
        return not self._new

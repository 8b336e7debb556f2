"""A pytest plugin, at work in the worker: chooses the tests that run, and says why others do not.

It writes collection.json, which maps each test to that reason, or to null if it is to run.
"""

import collections
import hashlib
import json
from pathlib import Path

import pytest

from outside_runner.suite import Sample, Suite, matches, read_suite

FILTERED = "The suite's own configuration, or -k, leaves it out."


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--outside-suite", help="the suite's folder")
    parser.addoption("--outside-output", help="a folder for the results")


def pytest_configure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        suite = read_suite(Path(config.option.outside_suite))
        config.pluginmanager.register(Selection(suite, Path(config.option.outside_output)))


def _stated_reason(suite: Suite, node_id: str) -> str | None:
    if suite.only is not None and not any(matches(each, node_id) for each in suite.only.patterns):
        return suite.only.reason
    return suite.listed_as_not_run(node_id)


def _beyond(sample: Sample, node_ids: list[str]) -> list[str]:
    """A case's rank depends on its name and the seed alone, so every Python draws alike."""

    def rank(node_id: str) -> bytes:
        return hashlib.sha256(f"{sample.seed} {node_id}".encode()).digest()

    cases_by_function = collections.defaultdict(list)
    for node_id in node_ids:
        cases_by_function[node_id.partition("[")[0]].append(node_id)
    surplus = []
    for cases in cases_by_function.values():
        surplus += sorted(cases, key=rank)[sample.cases :]
    return surplus


class Selection:
    def __init__(self, suite: Suite, output: Path) -> None:
        self._suite = suite
        self._output = output
        self._reasons: dict[str, str | None] = {}

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._reasons[item.nodeid] = _stated_reason(self._suite, item.nodeid)

    @pytest.hookimpl(tryfirst=True)  # Before -k, so that a partial run is part of the full one.
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if sample := self._suite.sample:
            candidates = [node_id for node_id, reason in self._reasons.items() if reason is None]
            for node_id in _beyond(sample, candidates):
                self._reasons[node_id] = f"It is not among its function's {sample.cases} samples."
        items[:] = [item for item in items if self._reasons[item.nodeid] is None]

    @pytest.hookimpl(tryfirst=True)  # Before xdist tells the controller.
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        selected = {item.nodeid for item in session.items}
        for node_id, reason in self._reasons.items():
            if reason is None and node_id not in selected:
                self._reasons[node_id] = FILTERED
        (self._output / "collection.json").write_text(json.dumps(self._reasons))

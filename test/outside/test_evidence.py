"""docs/evidence.md says what the suites' files say. No checkout is needed."""

import pytest
from outside_runner import record, table
from outside_runner.suite import all_folders, read_suite


def test_the_table_has_the_recorded_counts():
    assert table.on_page() == table.from_files(), "run.py --record writes the table"


@pytest.mark.parametrize("folder", all_folders(), ids=lambda folder: folder.name)
def test_a_suite_is_recorded_with_every_test_counted(folder):
    suite = read_suite(folder)
    recorded = record.read(suite)
    assert recorded is not None, f"{suite.version} has no counts. Run run.py with --record."
    counts = recorded.counts
    assert counts.tests == counts.passed + counts.failed + counts.skipped + counts.not_run
    assert counts.passed > 0
    assert (counts.failed > 0) == bool(suite.failures)
    assert f"| `{folder.name}` |" in table.on_page()

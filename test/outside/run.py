"""Runs another project's tests on openreg, and compares the outcome with the recorded one.

    python test/outside/run.py accelerate ~/src/accelerate

It fetches and builds nothing. docs/evidence.md describes the suites and their files.
"""

import argparse
import dataclasses
import json
import signal
import sys
from pathlib import Path

from outside_runner import launch, prerequisites, record, table, verdict
from outside_runner.suite import SUITES, CannotRun, Suite, all_folders, find_folder, read_suite


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = ", ".join(folder.name for folder in all_folders())
    parser.add_argument("suite", help=f"one of {names}, or the folder of another")
    parser.add_argument("checkout", type=Path, help="the project's sources, with its tests")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write each outcome as JSON")
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("-k", dest="keyword", metavar="EXPRESSION", help="pytest's filter")
    extent.add_argument("--record", action="store_true", help="keep this run's counts")
    return parser.parse_args()


def run(suite: Suite, options: argparse.Namespace) -> bool:
    checkout = options.checkout.resolve()
    is_partial = options.keyword is not None
    recorded = record.read(suite)
    digest = prerequisites.check_checkout(suite, checkout, recorded)
    prerequisites.check_packages(suite)

    results = launch.run_tests(suite, checkout, options.keyword)
    if options.report is not None:
        rows = [dataclasses.asdict(result) for result in results]
        options.report.write_text(json.dumps(rows, indent=1) + "\n")

    current = record.of_run(suite, digest, results)
    problems = verdict.problems_with_tests(suite, results, is_partial)
    if not is_partial and not options.record:
        problems += verdict.problems_with_counts(current, recorded)
    print(verdict.summary(suite, results, problems, is_partial))

    if options.record and problems:
        print("Nothing was recorded.")
    elif options.record:
        record.write(suite, current)
        if suite.folder.parent == SUITES:
            table.update_page()
        print("The counts were recorded.")
    return not problems


def main() -> int:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the tests end with it.
    try:
        passed = run(read_suite(find_folder(options.suite)), options)
    except CannotRun as error:
        print(error, file=sys.stderr)
        return 2
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

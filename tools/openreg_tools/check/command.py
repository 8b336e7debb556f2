"""`openreg check`: the options, and the course of a run."""

import argparse
import contextlib
import functools
import io
import re
import signal
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

from openreg_tools.check import expected, names, target
from openreg_tools.check.process import WorkerError
from openreg_tools.check.reports import as_html, as_json, as_junit, terminal
from openreg_tools.check.results import Run, printable
from openreg_tools.check.runner import Runner
from openreg_tools.check.torch_tests.checkout import Checkout
from openreg_tools.check.torch_tests.runner import TorchRunner

_REPORTS = {"json": as_json.render, "junit": as_junit.render, "html": as_html.render}


def _for_file(path: str) -> str:
    """The pattern for a file of PyTorch's tests."""
    return f"{names.TORCH}/{path.removeprefix('test/').removesuffix('.py').replace('/', '.')}"


def _patterns(text: str) -> list[str]:
    """Areas may be joined by commas. The name of a check has commas of its own."""
    patterns = [text] if "[" in text else [each.strip() for each in text.split(",")]
    patterns = [_for_file(each) if each.endswith(".py") else each for each in patterns]
    try:
        for pattern in patterns:
            names.validate(pattern)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return patterns


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 86400:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 86400")
    return int(text)


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"expected a shard from 1/N to N/N, but got {text!r}")
    return int(match[1]), int(match[2])


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "check",
        description="Tests whether a PyTorch accelerator behaves as PyTorch and its users expect.",
        epilog=f"The areas are {', '.join(names.AREAS)}. The exit status is 0 if the run passes, "
        "1 if it fails, and 2 if it could not be made.",
        allow_abbrev=False,
    )
    target.add_arguments(parser)
    add = parser.add_argument
    add(
        "--only",
        action="extend",
        default=[],
        type=_patterns,
        metavar="AREA",
        help="run only this area or check, where * stands for any text; may be repeated",
    )
    suite = parser.add_mutually_exclusive_group().add_argument
    suite("--quick", action="store_true", help="run only the main checks of each area")
    suite(
        "--torch-tests", type=Path, metavar="DIR", help="run this PyTorch checkout's tests instead"
    )
    add("--restart", action="store_true", help="do not resume an interrupted run of --torch-tests")
    add("--shard", type=_shard, metavar="I/N", help="run the Ith of N equal parts")
    add("--expected", type=Path, metavar="FILE", help="the checks that must fail, with reasons")
    add("--json", type=Path, metavar="FILE", help="write the results as JSON")
    add("--junit", type=Path, metavar="FILE", help="write the results as JUnit XML")
    add("--html", type=Path, metavar="FILE", help="write the results as a self-contained page")
    add("--jobs", type=_count, default=2, metavar="N", help="worker processes (default: 2)")
    add("--timeout", type=_count, default=120, metavar="SECONDS", help="per check (default: 120)")
    parser.set_defaults(run=functools.partial(_main, parser))


def _prepare_reports(arguments: argparse.Namespace) -> dict[str, Path]:
    """Finds a path that cannot be written before the run, and leaves an old report as it is."""
    reports = {kind: path for kind in _REPORTS if (path := getattr(arguments, kind))}
    files = [path.resolve() for path in (*reports.values(), arguments.expected) if path]
    if len(set(files)) < len(files):
        raise ValueError("--json, --junit, --html and --expected must name different files")
    for path in reports.values():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            existed = path.exists() or path.is_symlink()
            path.open("a").close()
            if not existed:
                path.unlink()
        except OSError as error:
            raise ValueError(f"cannot write {path}: {error.strerror}") from None
    return reports


def _select(checks: list[names.Check], arguments: argparse.Namespace) -> list[names.Check]:
    patterns = arguments.only or ["*"]
    chosen = [
        check
        for check in checks
        if (check.quick or not arguments.quick)
        and any(names.matches(pattern, check.name) for pattern in patterns)
    ]
    for pattern in patterns:
        if not any(names.matches(pattern, check.name) for check in chosen):
            raise ValueError(f"no {'quick ' * arguments.quick}check matches {pattern!r}")
    number, count = arguments.shard or (1, 1)
    if count > len(chosen):
        raise ValueError(f"{len(chosen)} checks are too few for {count} shards")
    return chosen[number - 1 :: count]


def _run(arguments: argparse.Namespace, expectations: list[expected.Expectation]) -> Run:
    start = time.monotonic()
    backend = target.Target(arguments.device, tuple(arguments.imports))
    common = backend, arguments.jobs, arguments.timeout, expectations
    if arguments.torch_tests:
        runner: Runner = TorchRunner(*common, Checkout(arguments.torch_tests), arguments.restart)
    else:
        runner = Runner(*common)
    print(f"Loading {backend.device_type} ...", flush=True)
    with contextlib.closing(runner):
        known = runner.collect(arguments.only or ["*"])
        checks = _select(known, arguments)
        rows = terminal.follow(checks, runner.run(checks))
    return Run(
        backend,
        **runner.backend,
        quick=arguments.quick,
        only=arguments.only,
        rows=rows,
        stale=expected.stale(expectations, known, arguments.only),
        seconds=time.monotonic() - start,
        shard=arguments.shard and "/".join(map(str, arguments.shard)),
    )


def _main(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> NoReturn:
    # Every way out must unwind, to end the workers. A dead worker's pipe must not end the run.
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda number, frame: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        expectations = expected.read(arguments.expected) if arguments.expected else []
        reports = _prepare_reports(arguments)
        run = _run(arguments, expectations)
        for kind, path in reports.items():
            path.write_text(_REPORTS[kind](run), encoding="utf-8")
        print(terminal.summary(run), flush=True)
    except BrokenPipeError:  # It was piped into `head`.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
    except WorkerError as error:
        parser.exit(2, f"{parser.prog}: cannot test {arguments.device}: {printable(str(error))}\n")
    except (ValueError, OSError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    sys.exit(0 if run.passed else 1)

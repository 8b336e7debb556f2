"""Refuses, before any test runs, a checkout or an environment that the counts are not for."""

import hashlib
import importlib.metadata
from pathlib import Path

from packaging.requirements import Requirement

from outside_runner.record import Record
from outside_runner.suite import CannotRun, Suite

RUNNER_NEEDS = ["pytest>=9", "pytest-xdist"]  # pytest ends a hung test since 9.0.


def _digest(suite: Suite, checkout: Path) -> str:
    """Identifies the sources by their text, since an unpacked archive has no commit to ask for."""
    digest = hashlib.sha256()
    for source in suite.sources:
        path = checkout / source
        files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
        for file in files:
            digest.update(file.relative_to(checkout).as_posix().encode())
            digest.update(file.read_bytes())
    return digest.hexdigest()


def check_checkout(suite: Suite, checkout: Path, recorded: Record | None) -> str:
    """Returns the checkout's digest."""
    refusal = f"{checkout} is not {suite.title} {suite.version}"
    advice = f"Use {suite.origin}."
    for path in (*suite.sources, *suite.tests):
        if not (checkout / path).exists():
            raise CannotRun(f"{refusal}: it has no {path}.\n{advice}")
    digest = _digest(suite, checkout)
    if recorded is not None and digest != recorded.digest:
        raise CannotRun(
            f"{refusal}, or it has been edited: the code in {', '.join(suite.sources)} is not what "
            f"was recorded.\n{advice}\nTo move to another version, name it in "
            f"{suite.folder / 'suite.yaml'} and run with --record."
        )
    return digest


def _complaint(requirement: Requirement) -> str | None:
    try:
        version = importlib.metadata.version(requirement.name)
    except importlib.metadata.PackageNotFoundError:
        return f"{requirement} is not installed"
    if not requirement.specifier.contains(version, prereleases=True):
        return f"{requirement} is needed, but {version} is installed"
    return None


def check_packages(suite: Suite) -> None:
    complaints = []
    for line in (*RUNNER_NEEDS, *suite.packages):
        if complaint := _complaint(Requirement(line)):
            complaints.append(f"  {complaint}")
    if complaints:
        raise CannotRun("\n".join([f"The tests of {suite.title} lack packages:", *complaints]))

"""The `pytest11` entry point: the flags, the marker and the fixture.

pytest loads this in every project. Only a flag or the fixture imports openreg, and with it torch.
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    import torch

_FLAGS = {
    "as-cuda": 'make "cuda" mean openreg, from before collection',
    "sanitize": "fail a test that races on device memory or reads it uninitialized",
    "leaks": "fail a test that leaves device memory allocated",
}
_CHECKS_PLUGIN = "openreg-checks"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("openreg", "finding GPU bugs without a GPU")
    for flag, description in _FLAGS.items():
        group.addoption(f"--openreg-{flag}", action="store_true", help=description)
    group.addoption("--openreg-gpu", metavar="CARD", help="be this card, such as a100, as CUDA")
    group.addoption(
        "--openreg-sanitize-collect",
        action="store_true",
        help="sanitize, let each test run to its end, and fail it with all of its findings",
    )
    group.addoption(
        "--openreg-sanitize-ignore",
        action="append",
        default=[],
        metavar="KIND[:WHERE]",
        help="sanitize, but ignore this kind of finding in a kernel, file or package",
    )


def _start(config: pytest.Config, options: argparse.Namespace) -> None:
    flags = {flag for flag in _FLAGS if getattr(options, f"openreg_{flag.replace('-', '_')}")}
    if options.openreg_gpu is not None:
        flags.add("as-cuda")
    if options.openreg_sanitize_collect or options.openreg_sanitize_ignore:
        flags.add("sanitize")
    if flags and not config.pluginmanager.has_plugin(_CHECKS_PLUGIN):
        try:
            from openreg_tools.pytest_plugin.checks import Checks
        except ImportError as error:
            raise pytest.UsageError(f"openreg cannot be loaded. {error}") from error
        checks = Checks(config, flags, set(_FLAGS), options)
        config.pluginmanager.register(checks, _CHECKS_PLUGIN)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Starts before the first `conftest.py`, which may already ask whether there is a GPU."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "no_openreg(*flags): run this test without the named --openreg-* flags, by default all",
    )
    _start(config, config.option)  # For a plugin that a `conftest.py` loaded.


@pytest.fixture
def openreg_device() -> torch.device:
    """The current openreg device, as a tensor there reports it: `cuda:0` in CUDA mode."""
    import torch

    import openreg  # noqa: F401

    return torch.empty(0, device="openreg").device

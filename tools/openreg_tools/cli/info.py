"""What `openreg info` prints. Any step may fail, and the rest must still be reported."""

import importlib
import os
import platform
import sys
import warnings
from importlib import metadata
from typing import Any

from openreg_tools import autoload

# Only for display: the library reads and checks the values.
DEFAULTS = {
    "OPENREG_AUTOLOAD": "dormant",
    "OPENREG_AUTOTUNE": "first",
    "OPENREG_DEVICE_COUNT": "2",
    "OPENREG_EXECUTOR": "inline",
    "OPENREG_FALLBACK": "allow",
    "OPENREG_GPU": "none",
    "OPENREG_INDUCTOR": "triton on a card, and otherwise cpp",
    "OPENREG_KERNEL_TIMEOUT": "30",
    "OPENREG_MEMORY": "an equal share of the host's memory",
    "OPENREG_SANITIZE": "0",
    "OPENREG_SANITIZE_IGNORE": "none",
    "OPENREG_UNSUPPORTED_DTYPES": "none",
}


def _print_section(title: str, rows: dict[str, str]) -> None:
    print(title)
    width = max(map(len, rows))
    for name, value in rows.items():
        print(f"  {name:<{width}}  {value}")


def _load(module: str) -> str | None:
    """Imports a module, and returns what went wrong, if anything."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "openreg was not loaded")  # It is reported below.
            importlib.import_module(module)
    except Exception as error:
        return f"{module} cannot be imported. {error}"
    return None


def version(package: str) -> str:
    if module := sys.modules.get(package):
        return str(module.__version__)
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _autoload() -> str:
    """Ask before importing openreg, which takes the slot that this looks at."""
    is_dormant = autoload.outcome == autoload.DORMANT and "openreg" not in sys.modules
    if is_dormant and (reason := autoload.reason_to_stand_aside()):
        return f"stood aside, because {reason}"
    if autoload.outcome is not None:
        return autoload.outcome
    if (value := os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1")) != "1":
        return f"did not run, because TORCH_DEVICE_BACKEND_AUTOLOAD is {value!r}"
    if sys.modules.get("torch") is None:
        return "did not run, because torch cannot be imported"
    return "did not run, because openreg's entry point is not installed"


def _settings() -> dict[str, str]:
    rows = {name: f"{default} (default)" for name, default in DEFAULTS.items()}
    for name, value in sorted(os.environ.items()):
        if name.startswith("OPENREG_"):
            rows[name] = repr(value) if name in DEFAULTS else f"{value!r} (not a setting)"
    return rows


def _devices() -> dict[str, str]:
    import torch

    module = torch.get_device_module("openreg")
    module.init()
    devices = enumerate(map(module.get_device_properties, range(module.device_count())))
    return {f"openreg:{i}": f"{d.name}, {d.total_memory / 2**20:,.0f} MiB" for i, d in devices}


def report() -> int:
    """Prints the report. Returns the exit status: 0 if a program can use the devices."""
    problem = _load("torch")
    outcome = _autoload()
    problem = problem or _load("openreg")
    devices = {}
    if problem is None:
        try:
            devices = _devices()
        except RuntimeError as error:
            problem = f"no device can be used. {error}"
    versions = {package: version(package) for package in ("openreg", "torch")}
    if build := sys.modules.get("openreg._build"):  # It stays loaded if openreg's import fails.
        versions["built for torch"] = build.TORCH_VERSION
    versions["Python"] = f"{platform.python_version()} on {platform.system()} {platform.machine()}"

    _print_section("Versions", versions)
    _print_section("Status", {"autoload": outcome, "backend": problem or "works"})
    if devices:
        _print_section("Devices", devices)
    _print_section("Settings", _settings())
    return 0 if problem is None else 1


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "info",
        description="Prints versions, devices, settings and what autoload did.",
        epilog="The exit status is 1 if no device can be used.",
    )
    parser.set_defaults(run=lambda arguments: sys.exit(report()))

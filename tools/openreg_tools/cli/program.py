"""What the commands that run a user's Python program on openreg share."""

import argparse
import os
from pathlib import Path

import torch

from openreg.tooling import programs
from openreg_tools import smi
from openreg_tools.autoload import LIBRARY_SETTINGS, REQUIRED
from openreg_tools.cli import script


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Last, since the program's own take the rest of the line."""
    parser.add_argument("--devices", metavar="N", help="the number of devices")
    parser.add_argument("--memory", metavar="SIZE", help="each device's capacity, such as 16GB")
    parser.add_argument(
        "--memory-report",
        metavar="FILE",
        type=script.output_path,
        help="at exit, write an HTML plot of device memory and print the peak",
    )
    script.add_arguments(parser)


def apply_settings(
    parser: argparse.ArgumentParser, arguments: argparse.Namespace, own: dict[str, str | None]
) -> None:
    """Puts them in the environment, and reports a bad one now, not at the first use of a device."""
    settings = {
        "TORCH_DEVICE_BACKEND_AUTOLOAD": "1",
        REQUIRED: "1",
        "OPENREG_DEVICE_COUNT": arguments.devices,
        "OPENREG_MEMORY": arguments.memory,
        **own,
    }
    for name, value in LIBRARY_SETTINGS.items():
        os.environ.setdefault(name, value)
    os.environ.update({name: value for name, value in settings.items() if value is not None})
    try:
        torch.get_device_module("openreg").init()
    except (RuntimeError, ValueError) as error:
        parser.error(str(error))


def provide_nvidia_smi() -> None:
    """After the settings. It hides a real one, whose GPUs the program cannot use."""
    os.environ.update(smi.environment())
    if torch.get_device_module("openreg").device_count() > 0:
        smi.readings.remember_machine()


def check_memory_report(parser: argparse.ArgumentParser, path: Path) -> None:
    """Finds a bad path before the program runs."""
    try:
        programs.write_memory_plot(path)  # An empty one.
    except OSError as error:
        parser.error(f"cannot write the memory report: {error}")

"""Prints the measured figures of the docs, as Markdown.

Each module here with a function `report(budget)` is one table.
"""

import argparse
import importlib
import pkgutil
import platform

import torch

import benchmarks
from benchmarks import speed
from benchmarks.workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of a table's or workload's name")
    parser.add_argument("--seconds", type=float, default=4, help="spent on each figure")
    options = parser.parse_args()
    print(
        f"torch {torch.__version__}, Python {platform.python_version()}, {platform.machine()}",
        f"with {torch.backends.cpu.get_cpu_capability()}",
    )
    threads = torch.get_num_threads()
    for _, name, _ in pkgutil.iter_modules(benchmarks.__path__):
        if options.only in name and name != "__main__":
            module = importlib.import_module(f"benchmarks.{name}")
            if hasattr(module, "report"):
                module.report(options.seconds)
                torch.set_num_threads(threads)
    if options.only and (named := [each for each in WORKLOADS if options.only in each.name]):
        speed.report(options.seconds, named)


if __name__ == "__main__":
    main()

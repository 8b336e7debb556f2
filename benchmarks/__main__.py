"""Prints every figure of docs/performance.md, as Markdown."""

import argparse
import platform

import torch

from benchmarks import cuda_mode, footprint, sanitizer, speed
from benchmarks.workloads import WORKLOADS


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _header(*cells: str) -> None:
    print()
    _row(*cells)
    _row(*["---"] * len(cells))


def _print_speed(only: str, budget: float) -> None:
    counts = sorted({1, torch.get_num_threads()})
    columns = [(mode, count) for mode in ("allow", "copy") for count in counts]
    titles = [f"`{mode}`, {count} thread{'s' * (count > 1)}" for mode, count in columns]
    _header("Device time over CPU time", "CPU, 1 thread", "Target", *titles)
    for workload in WORKLOADS:
        if only not in workload.name:
            continue
        results = []
        for mode, count in columns:
            torch.set_num_threads(count)
            results.append(speed.compare(workload, mode, budget))
        ratios = (f"{ratio:.2f}" for _, ratio in results)
        _row(workload.name, f"{results[0][0] * 1e3:.3g} ms", workload.target, *ratios)


def _print_cuda_mode(budget: float) -> None:
    torch.set_num_threads(1)
    _header("Time in CUDA mode over time outside it", "Target", "1 thread")
    _row("one-token decode", 1.1, f"{cuda_mode.decode_ratio(budget):.2f}")


def _print_footprint() -> None:
    _header("Footprint", "Target", "Measured")
    for name in ("mlp", "cnn", "transformer"):
        ratio = footprint.training_peak_ratio(name)
        _row(f"peak resident memory over the CPU's, {name} training", 1.3, f"{ratio:.2f}")
    _row("100,000 one-element tensors", "100 MiB", f"{footprint.small_tensors_mib():.0f} MiB")
    growth = footprint.allocation_growth()
    _row("allocation time, 100,000 live blocks over 10,000", "flat", f"{growth:.2f}")
    _row("autoload's addition to `import torch`", "5%", f"{footprint.autoload_percent():.1f}%")


def _print_sanitizer(budget: float) -> None:
    torch.set_num_threads(1)
    _header("Sanitizer", "Target", "1 thread")
    for workload in WORKLOADS:
        if "training" in workload.name:
            ratio = sanitizer.time_ratio(workload, budget)
            _row(f"{workload.name}, over unsanitized", 1.3, f"{ratio:.2f}")
    _row(
        "memory gained over ten times the steps", "flat", f"{sanitizer.memory_growth_mib():.1f} MiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="time only workloads with this text")
    parser.add_argument("--seconds", type=float, default=4, help="spent on each figure")
    options = parser.parse_args()
    print(
        f"torch {torch.__version__}, Python {platform.python_version()}, {platform.machine()}",
        f"with {torch.backends.cpu.get_cpu_capability()}",
    )
    _print_speed(options.only, options.seconds)
    if options.only in "CUDA mode":
        _print_cuda_mode(options.seconds)
    if not options.only:
        _print_footprint()
    if options.only in "sanitizer":
        _print_sanitizer(options.seconds)


main()

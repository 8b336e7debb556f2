"""Memory and start-up costs. Each probe runs in a fresh process: `python -m <this> NAME ARG`."""

import os
import statistics
import subprocess
import sys
import timeit
from pathlib import Path

import torch

import openreg  # noqa: F401
from benchmarks import workloads
from benchmarks.table import header, row

MIB = 2**20


def status_bytes(field: str) -> int:
    """Resident memory includes the devices', which is shared memory mapped once."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def _training_peak(workload: str, device: str, *precision: str) -> float:
    step = getattr(workloads, workload)(device, *precision)
    for _ in range(10):
        step()
    return status_bytes("VmHWM")


def _small_tensors() -> float:
    torch.ones(1, device="openreg")
    before = status_bytes("VmRSS")
    tensors = [torch.ones(1, device="openreg") for _ in range(100_000)]
    cost = status_bytes("VmRSS") - before
    del tensors
    return cost


def _growing_tensor(device: str) -> float:
    """The most that a tensor, grown by 1 MiB at a time to 60 MiB, adds to resident memory."""
    grown = torch.zeros(1, dtype=torch.uint8, device=device)
    before = most = status_bytes("VmRSS")
    for _ in range(60):
        grown = torch.cat([grown, grown.new_ones(MIB)])
        most = max(most, status_bytes("VmRSS"))
    return most - before


def _allocation_growth() -> float:
    """Half of the blocks are freed again, so that the free lists are as long as the live one."""
    live: list[torch.Tensor] = []
    seconds = []
    for count in (10_000, 100_000):
        live += [torch.empty(1, device="openreg") for _ in range(2 * (count - len(live)))][::2]
        runs = timeit.repeat(lambda: torch.empty(1, device="openreg"), number=10_000, repeat=15)
        seconds.append(min(runs))
    return seconds[1] / seconds[0]


def _probe(*arguments: str) -> float:
    command = [sys.executable, "-m", "benchmarks.footprint", *arguments]
    return float(subprocess.check_output(command))


def training_peak_ratio(workload: str, *precision: str) -> float:
    """The CPU's step is in float32."""
    return _probe("peak", workload, "openreg", *precision) / _probe("peak", workload, "cpu")


def small_tensors_mib() -> float:
    return _probe("small") / MIB


def allocation_growth() -> float:
    return _probe("growth")


def autoload_percent(setting: str) -> float:
    """Autoload with this `OPENREG_AUTOLOAD`, over the rest of the same `import torch`.

    Two separate processes differ by more than the quantity measured, so this times the two steps
    of autoload in one: torch alone, then its hook.
    """
    code = """
import time
start = time.perf_counter()
import torch
middle = time.perf_counter()
torch._import_device_backends()
end = time.perf_counter()
assert hasattr(torch, "openreg"), "openreg did not autoload; is it installed?"
print(100 * (end - middle) / (middle - start))
"""
    env = os.environ | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "OPENREG_AUTOLOAD": setting}
    command = [sys.executable, "-c", code]
    return statistics.median(float(subprocess.check_output(command, env=env)) for _ in range(7))


def report(budget: float) -> None:
    header("Footprint", "Target", "Measured")
    for name in ("mlp", "cnn", "transformer"):
        ratio = training_peak_ratio(name)
        row(f"peak resident memory over the CPU's, {name} training", 1.3, f"{ratio:.2f}")
    row("100,000 one-element tensors", "100 MiB", f"{small_tensors_mib():.0f} MiB")
    growth = allocation_growth()
    row("allocation time, 100,000 live blocks over 10,000", "flat", f"{growth:.2f}")
    grown, on_cpu = (_probe("cat", device) / MIB for device in ("openreg", "cpu"))
    row("a tensor grown to 60 MiB", "250 MiB", f"{grown:.0f} MiB (CPU: {on_cpu:.0f} MiB)")
    for state, setting, target in (("dormant", "", "3%"), ("awake", "1", "5%")):
        row(f"addition to `import torch`, {state}", target, f"{autoload_percent(setting):.1f}%")


if __name__ == "__main__":
    if sys.argv[1] == "peak":
        print(_training_peak(*sys.argv[2:]))
    elif sys.argv[1] == "cat":
        print(_growing_tensor(sys.argv[2]))
    else:
        print({"small": _small_tensors, "growth": _allocation_growth}[sys.argv[1]]())

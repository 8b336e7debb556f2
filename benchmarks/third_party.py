"""Another project's test file in CUDA mode under the sanitizer, against the same on the CPU."""

import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.speed import thread_columns
from benchmarks.table import header, row

# Its tests take their device from TORCH_DEVICE, and import the copy of timm beside them.
RELEASE = "timm==1.0.32"
FILE = "tests/test_layers_pool.py"
PAIRS = 3


def _download(folder: Path) -> Path:
    options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--no-binary=timm"]
    command = [sys.executable, "-m", "pip", "download", *options, f"--dest={folder}", RELEASE]
    subprocess.run(command, check=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.glob("*/tests")).parent


def _seconds(project: Path, device: str, threads: int) -> tuple[float, float]:
    """Of the whole process, and of the tests alone. Each must pass."""
    flags = ["--openreg-as-cuda", "--openreg-sanitize"] if device == "cuda" else []
    command = [sys.executable, "-m", "pytest", FILE, "--junitxml=times.xml", *flags]
    command += ["-k", "not jit and not script"]  # Newer releases of torch have no TorchScript.
    env = os.environ | {"TORCH_DEVICE": device, "OMP_NUM_THREADS": str(threads)}
    start = time.perf_counter()
    subprocess.run(command, cwd=project, env=env, check=True, capture_output=True)
    whole = time.perf_counter() - start
    cases = ElementTree.parse(project / "times.xml").iter("testcase")
    return whole, sum(float(case.attrib["time"]) for case in cases)


def report(budget: float) -> None:
    columns = thread_columns()
    whole, alone = [], []
    with tempfile.TemporaryDirectory() as folder:
        project = _download(Path(folder))
        _seconds(project, "cpu", 1)  # Python compiles the sources.
        for count in columns.values():
            pairs = [
                [_seconds(project, each, count) for each in ("cuda", "cpu")] for _ in range(PAIRS)
            ]
            whole.append(statistics.median(ours[0] / cpu[0] for ours, cpu in pairs))
            alone.append(statistics.median(ours[1] / cpu[1] for ours, cpu in pairs))
    header(f"timm's {Path(FILE).name}, over the CPU", "Target", *columns)
    row("the whole run", 1.3, *(f"{ratio:.2f}" for ratio in whole))
    row("the tests alone", "", *(f"{ratio:.2f}" for ratio in alone))

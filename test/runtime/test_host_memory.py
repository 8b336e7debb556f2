"""The devices' memory is the host's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MiB, GiB = 2**20, 2**30
CAPACITY = "import torch, openreg; print(torch.openreg.mem_get_info()[1])"


@pytest.mark.parametrize("count", [1, 3])
def test_by_default_the_devices_together_fit_the_host(python, count):
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    capacity = int(python("-c", CAPACITY, env={"OPENREG_DEVICE_COUNT": str(count)}).stdout)
    assert 0 < count * capacity < host


@pytest.mark.parametrize(
    ("version", "limit", "at_the_root", "expected"),
    [(2, 1536 * MiB, False, 384 * MiB), (2, 3 * GiB, True, GiB), (1, GiB, True, 256 * MiB)],
)
def test_a_containers_limit_counts_as_the_hosts_memory(
    tmp_path, version, limit, at_the_root, expected
):
    """The child sees files of the test's making in place of the control groups."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    controller, file = ("", "memory.max") if version == 2 else ("memory", "memory.limit_in_bytes")
    if (group := {name: path for _, name, path in lines}.get(controller)) is None:
        pytest.skip(f"needs version {version} of control groups")
    own = tmp_path / controller / group.lstrip("/")
    own.mkdir(parents=True, exist_ok=True)
    (own / file).write_text("max\n")
    ((tmp_path / controller if at_the_root else own) / file).write_text(f"{limit}\n")
    script = 'mount --bind "$0" /sys/fs/cgroup && exec "$@"'
    output = subprocess.check_output(
        [*unshare, "sh", "-c", script, tmp_path, sys.executable, "-c", CAPACITY],
        env={name: value for name, value in os.environ.items() if "OPENREG_" not in name},
    )
    assert int(output) == expected

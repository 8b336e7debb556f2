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


# SIMULATOR ONLY BEGIN
def test_more_address_space_never_leaves_the_program_less(run_python):
    run_python(
        """
        import pathlib, resource, torch, openreg
        pages = int(pathlib.Path("/proc/self/statm").read_text().split()[0])
        cap = pages * resource.getpagesize() + 4300 * 2**20  # Just over twice what they need.
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        torch.openreg.init()
        assert torch.empty(2**30, dtype=torch.uint8).numel() == 2**30
        """,
        env={"OPENREG_MEMORY": "512MiB"},
    )


def test_a_growing_tensor_does_not_fill_the_host(run_python):
    run_python(
        """
        import pathlib, re, torch, openreg

        def resident():
            status = pathlib.Path("/proc/self/status").read_text()
            return int(re.search(r"RssShmem:\\s*(\\d+)", status)[1]) / 1024

        most = 0
        for device in ("openreg:0", "openreg:0", "openreg:1"):  # The second time, from the cache.
            x = torch.empty(0, dtype=torch.uint8, device=device)
            for step in range(60):
                x = torch.cat([x, x.new_full((2**20,), step)])
                most = max(most, resident())
            assert torch.equal(x.cpu(), torch.arange(60).byte().repeat_interleave(2**20))
        assert 120 < most < 200, most
        assert torch.openreg.memory_reserved(0) > 1700 * 2**20  # As on CUDA.
        assert torch.openreg.memory_stats(0)["num_device_free"] == 0
        """,
        env={"OPENREG_MEMORY": "4GiB"},
    )


def test_pages_that_pending_work_or_a_graph_will_use_are_kept(run_python):
    run_python(
        """
        import torch, openreg
        from openreg._testing import hold

        def block(value, size=12):
            return torch.full((size * 2**20,), value, dtype=torch.uint8, device="openreg")

        graph = torch.openreg.Graph()
        with torch.openreg.graph(graph):
            private = torch.empty(12 * 2**20, dtype=torch.uint8, device="openreg")
            total = private + 1
        private.fill_(5)
        del private  # Its block is free, but the graph's.

        with torch.openreg.Stream() as side:
            x = block(7)
            with hold(side):
                y = x + 1
                del x  # Its block is free, but the sum has yet to read it.
                with torch.openreg.device(1):
                    block(1)
                    for size in range(40, 60, 2):
                        block(1, size)
                    idle = torch.empty(12 * 2**20, dtype=torch.uint8, device="openreg")
                    assert idle.max().item() == 0, "no page was given back"
            assert y.min().item() == 8
        graph.replay()
        assert total.min().item() == 6
        """,
        env={"OPENREG_MEMORY": "2GiB"},
    )


# SIMULATOR ONLY END

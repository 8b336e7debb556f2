"""Jobs that `torchrun` starts."""

import os
import subprocess
import sys

import pytest

JOB = """
import os, sys
import torch
import torch.distributed as dist

backend, device = sys.argv[1:]
torch.get_device_module(device).set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(backend)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1).to(device))
model(torch.tensor([float(dist.get_rank())], device=device)).backward()
gradient = model.module.weight.grad
with open(f"result{dist.get_rank()}", "w") as file:
    print(gradient.device, gradient.item(), os.readlink("/proc/self/ns/net"), file=file)
dist.destroy_process_group()
"""

# Runs as root of a new user, network and process namespace, which is the first host. The second is
# a network namespace inside it. The only link of either is the cable between them.
TWO_HOSTS = """
set -e
unshare --net sleep 300 &
other=$!
while [ "$(readlink /proc/$other/ns/net)" = "$(readlink /proc/self/ns/net)" ]; do sleep 0.01; done
ip link add cable type veth peer name cable netns $other
first=""
second="nsenter --target $other --net"
connect='ip address add 192.0.2.$0/24 dev cable && ip link set cable up && ip link set lo up'
$first sh -c "$connect" 1
$second sh -c "$connect" 2
touch connected

$second "$@" --node-rank 1 --local-addr 192.0.2.2 job.py occl openreg &
$first "$@" --node-rank 0 --local-addr 192.0.2.1 job.py occl openreg
wait $!
"""
TORCHRUN = ["-m", "torch.distributed.run"]


def run(command, folder, env):
    (folder / "job.py").write_text(JOB)
    options = {"capture_output": True, "text": True, "timeout": 240}
    return subprocess.run(command, cwd=folder, env=os.environ | env, check=False, **options)


def results(folder):
    return [path.read_text().split() for path in sorted(folder.glob("result*"))]


def test_two_hosts(tmp_path, loopback):
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
    torchrun = [sys.executable, *TORCHRUN, "--nnodes", "2", "--master-addr", "192.0.2.1"]
    try:
        job = run(
            [*isolated, "sh", "-c", TWO_HOSTS, "sh", *torchrun],
            tmp_path,
            loopback | {"GLOO_SOCKET_IFNAME": "cable"},
        )
    except FileNotFoundError:
        pytest.skip("unshare is not installed")
    if not (tmp_path / "connected").exists():
        pytest.skip(f"Network namespaces cannot be made here: {job.stderr.strip()}")
    assert job.returncode == 0, job.stderr
    first, second = results(tmp_path)
    assert first[:2] == second[:2] == ["openreg:0", "0.5"]
    assert first[2] != second[2]

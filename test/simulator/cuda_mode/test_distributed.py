"""Groups that are asked for by a GPU's names, and the integration's own jobs run with them."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist

pytestmark = pytest.mark.needs("distributed")

INTEGRATION = Path(__file__).parents[2] / "integrations" / "distributed"
training, launch = (
    SimpleNamespace(**runpy.run_path(str(INTEGRATION / file)))
    for file in ("test_training.py", "test_launch.py")
)


def check_sum(size, device, group=None):
    tensor = torch.ones(2, device=device)
    dist.all_reduce(tensor, group=group)
    assert tensor.tolist() == [size, size]


@pytest.mark.ranks(2, backend="nccl", as_cuda=True)
def test_nccl(rank, size):
    assert dist.is_nccl_available()
    assert (dist.get_backend(), dist.get_backend_config()) == ("nccl", "cuda:nccl")
    check_sum(size, "cuda")
    with pytest.raises(RuntimeError, match="No backend type associated with device type cpu"):
        check_sum(size, "cpu")
    dist.barrier()
    dist.barrier(device_ids=[rank])
    ranks = [None] * size
    dist.all_gather_object(ranks, rank)
    assert ranks == [0, 1]

    sent, received = torch.tensor([rank]).cuda(), torch.tensor([-1]).cuda()
    batch = [dist.P2POp(dist.isend, sent, 1 - rank), dist.P2POp(dist.irecv, received, 1 - rank)]
    dist.batch_isend_irecv(batch).pop().wait()
    assert received.item() == 1 - rank


@pytest.mark.ranks(2, as_cuda=True)
@pytest.mark.parametrize("backend", ["gloo", "cpu:gloo,cuda:nccl", "cpu:gloo,openreg:occl"])
def test_groups_for_both_devices(rank, size, backend):
    group = dist.new_group(backend=backend)
    assert dist.get_backend(group) == backend
    check_sum(size, "cpu", group)
    check_sum(size, "cuda", group)
    dist.barrier(group)


@pytest.mark.ranks(2, as_cuda=True)
def test_bound_device(rank, size, tmp_path):
    dist.destroy_process_group()
    device = torch.device("cuda", rank)
    dist.init_process_group("nccl", f"file://{tmp_path}/store", None, size, rank, device_id=device)
    dist.barrier()
    check_sum(size, device, dist.new_group([0, 1]))


@pytest.mark.skipif(
    not hasattr(dist.distributed_c10d, "_register_builtin_nccl_lazy_backend"),
    reason="this release of torch has one name for NCCL",
)
@pytest.mark.ranks(2, as_cuda=True)
@pytest.mark.parametrize("backend", ["nccl2", "nccl-lazy", "cpu:gloo,cuda:nccl2"])
def test_nccls_other_names(rank, size, backend):
    group = dist.new_group(backend=backend)
    assert dist.get_backend(group) == backend
    check_sum(size, "cuda", group)
    dist.barrier(group)


@pytest.mark.ranks(2, backend="nccl", as_cuda=True)
def test_cuda_mode_ddp(rank, size):
    training.run_ddp(rank, size, "cuda")


@pytest.mark.ranks(4, backend="nccl", as_cuda=True)
def test_cuda_mode_fsdp2_with_tensor_parallelism(rank, size):
    training.run_fsdp_with_tensor_parallelism("cuda")


@pytest.mark.ranks(2, backend="nccl", as_cuda=True)
def test_cuda_mode_pipeline(rank, size):
    training.run_pipeline(rank, "cuda")


@pytest.mark.ranks(4, as_cuda=True)
def test_cuda_mode_dtensor_random_numbers(rank, size):
    training.run_random(rank, "cuda")


def test_a_gpu_script_on_more_ranks_than_the_default_devices(tmp_path, loopback):
    openreg_run = [sys.executable, "-m", "openreg", "run", "--as-cuda", "--devices", "3"]
    rendezvous = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    torchrun = [
        *launch.TORCHRUN,
        *rendezvous,
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        "gpu",
    ]
    job = launch.run([*openreg_run, *torchrun, "job.py", "nccl", "cuda"], tmp_path, loopback)
    assert job.returncode == 0, job.stderr
    assert [each[:2] for each in launch.results(tmp_path)] == [
        [f"cuda:{i}", "1.0"] for i in range(3)
    ]


@pytest.mark.ranks(4, backend="nccl", as_cuda=True)
def test_split_groups(rank, size):
    torch.cuda.set_device(rank)
    dist.group.WORLD.bound_device_id = torch.device("cuda", rank)
    half = dist.split_group(split_ranks=[[0, 1], [2, 3]])
    assert dist.get_backend(half) == "nccl"
    check_sum(2, "cuda", half)
    check_sum(2, "cuda", dist.init_device_mesh("cuda", (2, 2)).get_group(0))

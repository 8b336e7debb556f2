"""Which devices a process sees, and whether it may use them after a fork."""

import pytest


def test_visible_devices_are_read_at_first_use(run_as_cuda):
    run_as_cuda("""
        torch.manual_seed(0)
        for value, count in [("", 0), ("-1", 0), ("1, 0", 2), ("0,7,1", 1), ("0,0", 0), ("1", 1)]:
            os.environ["CUDA_VISIBLE_DEVICES"] = value
            assert (torch.cuda.device_count(), torch.cuda.is_available()) == (count, count > 0)
            if count == 0:
                with pytest.raises(RuntimeError, match="No CUDA GPUs are available"):
                    torch.ones(1, device="cuda")
        assert str(torch.rand(1, device="cuda").device) == "cuda:0"
        assert torch.cuda.get_device_properties(0).pci_bus_id == 2
        os.environ["CUDA_VISIBLE_DEVICES"] = "0,1"
        assert torch.cuda.device_count() == 1
        with pytest.raises(torch.AcceleratorError, match="CUDA error: invalid device ordinal"):
            torch.ones(1, device="cuda:1")
    """)


@pytest.mark.parametrize(("at_start", "seen"), [("", "2 2"), ("0", "1 0")])
def test_an_empty_value_at_the_start_hides_only_real_gpus(run_as_cuda, at_start, seen):
    code = """
        import subprocess, sys
        print(torch.cuda.device_count(), flush=True)
        child = [sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]
        subprocess.run(child, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    """
    assert run_as_cuda(code, env={"CUDA_VISIBLE_DEVICES": at_start}).stdout.split() == seen.split()


def test_counting_through_the_driver_poisons_a_fork(run_as_cuda):
    code = """
        def try_in_child():
            if (child := os.fork()) == 0:
                try:
                    print(torch.ones(1, device="cuda").item(), flush=True)
                except RuntimeError as error:
                    print(str(error).split(".")[0], flush=True)
                os._exit(0)
            os.waitpid(child, 0)

        torch.cuda.device_count()
        os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
        torch.cuda.is_available()
        try_in_child()
        del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]
        torch.cuda.is_available()
        try_in_child()
        print(sum(torch.utils.data.DataLoader(range(4), num_workers=1)).item())
    """
    poisoned = "Cannot re-initialize CUDA in forked subprocess"
    assert run_as_cuda(code).stdout.splitlines() == ["1.0", poisoned, "6"]


RANKS = """
    import torch.distributed as dist

    def main(rank):
        def start(name, backend, **options):
            store = dist.FileStore(name, 2)
            dist.init_process_group(backend, store=store, rank=rank, world_size=2, **options)

        def total(device):
            x = torch.ones(1, device=device)
            dist.all_reduce(x)
            return x.item()

        start("shared", "gloo")
        assert total("cuda:0") == 2
        dist.destroy_process_group()

        start("clash", "nccl", device_id=torch.device("cuda:0"))
        with pytest.raises(RuntimeError, match="Duplicate GPU detected"):
            total("cuda:0")
        dist.destroy_process_group()

        start("own", "nccl")
        assert total(f"cuda:{rank}") == 2
        if hasattr(dist.distributed_c10d, "_nccl2_device"):
            assert dist.group.WORLD.bound_device_id == torch.device("cuda", rank)
            assert total("cuda") == 2
            x = torch.ones(2, 2, device="cuda")
            with pytest.raises(RuntimeError, match="uses one device"):
                total(f"cuda:{1 - rank}")
            with pytest.raises(ValueError, match="contiguous"):
                dist.send(x.t(), 1 - rank)
            with pytest.raises(ValueError, match="contiguous"):
                dist.all_gather([x.clone().t(), x.clone()], x)
            with pytest.raises(TypeError, match="not supported"):
                dist.broadcast(x.to(torch.uint32), 0)
            dist.all_gather([x.clone(), x.clone()], x)
            dist.broadcast(x.int(), 0)
            dist.send(x, 1) if rank == 0 else dist.recv(x, 0)
        dist.destroy_process_group()

    if __name__ == "__main__":
        torch.multiprocessing.spawn(main, nprocs=2)
"""


@pytest.mark.needs("distributed")
def test_each_nccl_rank_needs_a_device_of_its_own(run_as_cuda):
    run_as_cuda(RANKS)


def test_a_child_that_is_spawned_inside_the_mode_is_in_it(run_python):
    run_python("""
        import subprocess, sys, openreg
        ask = [sys.executable, "-c", "import torch; print(torch.accelerator.is_available())"]
        with openreg.as_cuda():
            use = "import torch; assert torch.ones(1, device='cuda').is_cuda"
            subprocess.run([sys.executable, "-c", use], check=True)
        assert subprocess.check_output(ask) == b"False\\n"
    """)

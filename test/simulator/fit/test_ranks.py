"""One rank stands for a whole job."""

import pytest

WEIGHTS = 2 * 8192 * 8192 * 4

JOBS = {
    "ddp": ("model = nn.parallel.DistributedDataParallel(model)", 1),
    "fsdp": ("fully_shard(model[0]); fully_shard(model[2]); fully_shard(model)", 64),
    "tensor": (
        "tp.parallelize_module(model, dist.init_device_mesh('cuda', (64,)), "
        "{'0': tp.ColwiseParallel(), '2': tp.RowwiseParallel()})",
        64,
    ),
}


@pytest.mark.parametrize("job", JOBS)
def test_a_rank_has_its_share_of_the_optimizers_state(fit, job):
    wrap, shards = JOBS[job]
    code = f"""
        import torch.distributed as dist, torch.distributed.tensor.parallel as tp
        from torch.distributed.fsdp import fully_shard
        dist.init_process_group("nccl")
        assert (dist.get_rank(), dist.get_world_size()) == (0, 64)
        with torch.device("cuda"):
            model = nn.Sequential(nn.Linear(8192, 8192), nn.GELU(), nn.Linear(8192, 8192))
        {wrap}
        optimizer = torch.optim.Adam(model.parameters())
        torch.cuda.empty_cache()
        for _ in range(3):
            loss = model(torch.randn(2**15, 8192, device="cuda")).square().mean()
            loss.backward()
            optimizer.step()
            dist.all_reduce(loss := loss.detach())
            assert loss.isfinite()
            dist.barrier()
        dist.destroy_process_group()
    """
    report = fit(code, "--world-size", "64").report
    assert report["uses"]["optimizer_state"] == pytest.approx(2 * WEIGHTS / shards, rel=0.01)
    assert "Collectives were skipped" in report["notes"][0]

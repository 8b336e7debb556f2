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


@pytest.mark.parametrize(
    ("wrap", "clip", "options"),
    [
        (
            "for each in model: fsdp.fully_shard(each, offload_policy=fsdp.CPUOffloadPolicy())",
            "nn.utils.clip_grad_norm_(model.parameters(), 1)",
            "",
        ),
        (
            "model = fsdp.FullyShardedDataParallel(model, cpu_offload=fsdp.CPUOffload(True))",
            "model.clip_grad_norm_(1)",
            "fused=True",
        ),
    ],
    ids=["fsdp2", "fsdp1"],
)
def test_an_offloaded_optimizer_takes_none_of_the_hosts_memory(fit, wrap, clip, options):
    """Its weights, gradients and state would be 4 GiB."""
    code = f"""
        import resource
        from torch.distributed import fsdp
        torch.distributed.init_process_group("cuda:nccl,cpu:gloo")
        model = nn.Sequential(*[nn.Linear(2**14, 2**14, device="cuda") for _ in range(2)])
        {wrap}
        optimizer = torch.optim.AdamW(model.parameters(), {options})
        for _ in range(2):
            model(torch.ones(8, 2**14, device="cuda")).sum().backward()
            {clip}
            optimizer.step()
            optimizer.zero_grad()
        assert all(state["exp_avg"].shape == each.shape for each, state in optimizer.state.items())
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1.5 * 2**20
    """
    result = fit(code, "--world-size", "2")
    assert (result.report["steps"], result.report["uses"]["optimizer_state"]) == (2, 0)
    assert "weights are on the host" in result.out


def test_a_small_optimizer_on_the_host_is_computed(fit):
    code = """
        torch.ones(1, device="cuda")
        weight = torch.ones(2**20, requires_grad=True)
        weight.sum().backward()
        torch.optim.SGD([weight], lr=1).step()
        assert not weight.any()
    """
    assert fit(code).report["notes"] == []


def test_weights_that_are_replaced_before_any_pass_count_as_parameters(fit):
    code = """
        model = nn.ModuleDict({"head": nn.Linear(2**14, 2**14, bias=False, device="cuda")})
        model.head.weight = nn.Parameter(torch.empty(8, 8, device="cuda"))
    """
    largest = fit(code).report["holders"][0]
    assert (largest["module"], largest["use"]) == ("head", "parameters")
    assert largest["bytes"] >= 2**30


def test_the_weights_of_a_module_that_is_gone_go_by_their_line(fit):
    largest = fit('nn.Linear(2**14, 2**14, device="cuda")').report["holders"][0]
    assert largest["module"] is None
    assert largest["line"].endswith("script.py:4")

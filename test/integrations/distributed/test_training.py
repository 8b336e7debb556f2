"""torch's parallel training, against the same model in one process on the CPU."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
import torch.nn.functional as F
from torch import nn
from torch.distributed import tensor as dtensor
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import CPUOffloadPolicy, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

WORDS, WIDTH, HEAD, BATCH, LENGTH = 23, 16, 4, 8, 6
STEPS = range(4)
ADAM = {"lr": 0.02, "eps": 0.01}  # With a small eps, gradients of the wrong scale would go unseen.


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x):
        normed = self.norm1(x)
        heads = (
            f(normed).unflatten(-1, (-1, HEAD)).transpose(1, 2) for f in (self.q, self.k, self.v)
        )
        mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


def transformer(device):
    torch.manual_seed(0)
    layers = nn.Embedding(WORDS, WIDTH), Block(), Block(), nn.Linear(WIDTH, WORDS)
    return nn.Sequential(*layers).to(device)


def batch(step, device, part=0, parts=1):
    generator = torch.Generator().manual_seed(step)
    tokens = torch.randint(WORDS, (BATCH, LENGTH + 1), generator=generator).chunk(parts)[part]
    return tokens[:, :-1].contiguous().to(device), tokens[:, 1:].contiguous().to(device)


def loss_of(logits, targets):
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def adam(model):
    return torch.optim.AdamW(model.parameters(), **ADAM)


def train(model, optimizer, device, part=0, parts=1, steps=STEPS, group=None):
    """The losses on whole batches, of which this rank takes one part."""
    losses = []
    for step in steps:
        inputs, targets = batch(step, device, part, parts)
        loss = loss_of(model(inputs), targets)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss = loss.detach()
        if parts > 1:
            dist.all_reduce(loss, dist.ReduceOp.AVG, group)
        losses.append(loss.item())
    return losses


def check_losses(losses, steps=STEPS):
    model = transformer("cpu")
    expected = train(model, adam(model), "cpu")
    torch.testing.assert_close(losses, [expected[step] for step in steps], rtol=1e-5, atol=0)


def shard(model, mesh, **options):
    for module in (model[1], model[2], model):
        fully_shard(module, mesh=mesh, **options)
    return model


def run_ddp(rank, size, device, **options):
    model = DistributedDataParallel(transformer(device), [rank], bucket_cap_mb=0.005, **options)
    check_losses(train(model, adam(model), device, rank, size))
    assert model._get_ddp_logging_data()["avg_forward_compute_time"] > 0


def run_fsdp_with_tensor_parallelism(device):
    mesh = init_device_mesh(device, (2, 2), mesh_dim_names=("data", "tensor"))
    model = transformer(device)
    plan = {name: ColwiseParallel() for name in ("q", "k", "v", "up")}
    plan |= {name: RowwiseParallel() for name in ("out", "down")}
    for block in model[1:3]:
        parallelize_module(block, mesh["tensor"], plan)
    data = mesh["data"]
    shard(model, data)
    assert model[1].q.weight.to_local().shape == (WIDTH // 4, WIDTH)
    check_losses(
        train(model, adam(model), device, data.get_local_rank(), 2, group=data.get_group())
    )


def run_pipeline(rank, device):
    model = transformer(device)[2 * rank : 2 * rank + 2]
    stage = PipelineStage(model, rank, 2, torch.device(device, rank))
    schedule, optimizer, means = Schedule1F1B(stage, 4, loss_of), adam(model), []
    for step in STEPS:
        inputs, targets = batch(step, device)
        if rank == 0:
            schedule.step(inputs)
        else:
            schedule.step(target=targets, losses=(losses := []))
            means.append(torch.stack(losses).mean().item())
        optimizer.step()
        optimizer.zero_grad()
    if rank == 1:
        check_losses(means)


def run_random(rank, device):
    mesh = init_device_mesh(device, (2, 2))
    placements = [dtensor.Replicate(), dtensor.Shard(0)]

    def draw():
        made = dtensor.randn(64, 64, device_mesh=mesh, placements=placements)
        return torch.stack([made.to_local(), torch.empty_like(made).normal_().to_local()])

    torch.manual_seed(5)
    first = draw()
    draws = [torch.empty_like(first) for _ in range(4)]
    dist.all_gather(draws, first)
    assert torch.equal(draws[0], draws[2]) and torch.equal(draws[1], draws[3])
    distinct = torch.cat(draws[:2]).flatten(1).cpu()
    torch.testing.assert_close(distinct.cov(), torch.eye(4), rtol=0, atol=0.15)
    assert torch.get_device_module().initial_seed() == 5
    torch.manual_seed(5)
    assert torch.equal(draw(), first)


@pytest.mark.ranks(2, 4)
def test_ddp(rank, size):
    run_ddp(rank, size, "openreg")


@pytest.mark.ranks(2)
@pytest.mark.parametrize(
    "option", ["find_unused_parameters", "gradient_as_bucket_view", "static_graph"]
)
def test_ddp_options(rank, size, option):
    run_ddp(rank, size, "openreg", **{option: True})


@pytest.mark.ranks(2)
def test_ddp_communication_hook(rank, size):
    model = DistributedDataParallel(nn.Linear(3, 1).to("openreg"))
    model.register_comm_hook(None, fp16_compress_hook)
    for _ in range(2):
        model(torch.full((3,), rank + 1.0, device="openreg")).backward()
    assert model.module.weight.grad.tolist() == [[3, 3, 3]]


@pytest.mark.ranks(2)
def test_fsdp2_with_parameters_on_the_cpu(rank, size):
    mesh = init_device_mesh("openreg", (size,))
    model = shard(transformer("openreg"), mesh, offload_policy=CPUOffloadPolicy())
    check_losses(train(model, adam(model), "openreg", rank, size))


@pytest.mark.ranks(2, 4)
def test_fsdp2(rank, size):
    model = shard(transformer("openreg"), init_device_mesh("openreg", (size,)))
    check_losses(train(model, adam(model), "openreg", rank, size))


@pytest.mark.ranks(4)
def test_fsdp2_with_tensor_parallelism(rank, size):
    run_fsdp_with_tensor_parallelism("openreg")


@pytest.mark.ranks(2)
def test_pipeline(rank, size):
    run_pipeline(rank, "openreg")


@pytest.mark.ranks(4)
def test_dtensor_replicas_draw_equal_numbers_and_shards_different_ones(rank, size):
    run_random(rank, "openreg")


@pytest.mark.ranks(2)
def test_zero_redundancy_optimizer(rank, size):
    model = DistributedDataParallel(transformer("openreg"))
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, **ADAM)
    check_losses(train(model, optimizer, "openreg", rank, size))
    optimizer.consolidate_state_dict()
    if rank == 0:
        assert len(optimizer.state_dict()["state"]) == len(list(model.parameters()))


@pytest.mark.needs("composed")
@pytest.mark.ranks(2)
def test_sync_batch_norm(rank, size):
    whole = nn.Sequential(nn.Conv2d(2, 3, 1, bias=False), nn.BatchNorm2d(3))
    model = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole)).to("openreg")
    images, weights = torch.randn(5, 2, 3, 3), torch.randn(5, 3, 3, 3)
    mine = slice(0, 2) if rank == 0 else slice(2, 5)
    expected = whole(images)
    (expected * weights).sum().backward()
    wrapped = DistributedDataParallel(model)
    actual = wrapped(images[mine].to("openreg"))
    (actual * weights[mine].to("openreg") * size).sum().backward()

    def results(module, output):
        return [output, *module.buffers(), *(each.grad for each in module.parameters())]

    torch.testing.assert_close(
        results(model, actual),
        results(whole, expected[mine]),
        check_device=False,
        rtol=1e-4,
        atol=1e-4,
    )


@pytest.mark.ranks(4)
def test_a_checkpoint_of_four_ranks_resumes_on_two(rank, size, tmp_path):
    def build(mesh):
        model = shard(transformer("openreg"), mesh)
        return model, adam(model)

    def state_of(model, optimizer):
        return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))

    model, optimizer = build(init_device_mesh("openreg", (4,)))
    train(model, optimizer, "openreg", rank, 4, STEPS[:2])
    checkpoint.save(state_of(model, optimizer), checkpoint_id=tmp_path / "saved")
    dist.destroy_process_group()

    # Each half of the ranks becomes a job of its own.
    dist.init_process_group(None, f"file://{tmp_path}/store{rank // 2}", None, 2, rank % 2)
    model, optimizer = build(DeviceMesh("openreg", [0, 1]))
    state = state_of(model, optimizer)
    checkpoint.load(state, checkpoint_id=tmp_path / "saved")
    set_state_dict(
        model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
    )
    check_losses(train(model, optimizer, "openreg", rank % 2, 2, STEPS[2:]), STEPS[2:])

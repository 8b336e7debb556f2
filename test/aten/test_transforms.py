"""What changes how every operator runs: differentiation, `torch.func`, modes, memory formats."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import func, nn
from torch.autograd import forward_ad


def network(x, w):
    hidden = F.layer_norm(F.conv1d(x, w, padding=1), (4,)).tanh()
    return (hidden @ hidden.mT).softmax(-1).sum(0) * x.cumsum(-1).std()


def loss(x, w):
    return network(x, w).square().sum()


def dual_numbers(x, w):
    with forward_ad.dual_level():
        out = network(forward_ad.make_dual(x, x.cos()), w)  # `w` gets a zero tensor as tangent.
        out[0].mul_(2)
        return tuple(forward_ad.unpack_dual(out))


def gradient_penalty(x, w):
    x, w = x.requires_grad_(), w.requires_grad_()
    (grad,) = torch.autograd.grad(loss(x, w), x, create_graph=True)
    return torch.autograd.grad(grad.square().sum(), (x, w))


def mutate(x, w):
    y = x.clone()
    y[0].add_(1)
    return network(y, w)


TRANSFORMS = {
    "dual_numbers": dual_numbers,
    "double_backward": gradient_penalty,
    "grad": func.grad(loss, (0, 1)),
    "jvp": lambda x, w: func.jvp(network, (x, w), (x.cos(), w.sin())),
    "jacrev": func.jacrev(network),
    "jacfwd": func.jacfwd(network),
    "hessian": func.hessian(loss),
    "per_sample_grad": func.vmap(func.grad(lambda x, w: loss(x[None], w), 1), (0, None)),
    "random_vmap": func.vmap(
        lambda x, _: F.dropout(x) + torch.rand_like(x), randomness="different"
    ),
    "functionalize": func.functionalize(mutate),
    "vectorized_jacobian": lambda *xs: torch.autograd.functional.jacobian(
        network, xs, vectorize=True
    ),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(matches_cpu, name):
    matches_cpu(TRANSFORMS[name], *(torch.randn(2, 2, n, dtype=torch.float64) for n in (4, 3)))


def test_gradcheck(fallback):
    x, w = (torch.randn(1, 1, n).to("openreg", torch.float64).requires_grad_() for n in (4, 3))
    assert torch.autograd.gradcheck(loss, (x, w), check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(loss, (x, w), check_fwd_over_rev=True)


def test_inference_mode(matches_cpu):
    def infer(x, w):
        version = x._version
        with torch.inference_mode():
            out = network(x.mul_(2), w).add_(1)
            view = x[0]
        assert (out.is_inference(), view.is_inference()) == (True, False)
        assert x._version == version + 1
        with pytest.raises(RuntimeError, match="Inplace update to inference tensor"):
            out.add_(1)
        later = out * 2
        assert not later.is_inference()
        return out, later

    matches_cpu(infer, torch.randn(2, 2, 4), torch.randn(2, 2, 3))


def test_default_device(matches_cpu):
    def build(x):
        torch.set_default_device(x.device)
        try:
            model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 3), nn.BatchNorm1d(3))
            optimizer = torch.optim.Adam(model.parameters())
            model(torch.randint(5, (6,))).sin().mul(torch.arange(3)).sum().backward()
            optimizer.step()
            made = torch.tensor([1.0]), torch.eye(2), torch.randperm(4), torch.hann_window(4)
            return made, list(model.state_dict().values())
        finally:
            torch.set_default_device(None)

    matches_cpu(build, torch.empty(0))


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def test_deterministic_mode(matches_cpu, deterministic):
    def scatter(x, index):
        return (
            x.index_put((index,), x, accumulate=True),
            x.index_add(0, index, x),
            x.scatter_add(0, index, x),
            x.new_empty(3),  # These are filled, with NaN or the largest integer.
            index.new_empty_strided((2, 2), (1, 2)),
            x.detach().clone().resize_(7),
        )

    matches_cpu(scatter, torch.randn(4, requires_grad=True), torch.tensor([1, 1, 0, 1]))


def test_deterministic_mode_refuses_what_the_cpu_does(fallback, deterministic):
    x = torch.ones(2, device="openreg")
    with pytest.raises(RuntimeError, match="does not have a deterministic implementation"):
        x.put_(torch.zeros(2, dtype=torch.int64, device="openreg"), x.clone())


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_channels_last(matches_cpu, dtype, dims):
    memory_format = torch.channels_last if dims == 2 else torch.channels_last_3d
    conv, norm, pool = (getattr(nn, f"{name}{dims}d") for name in ("Conv", "BatchNorm", "MaxPool"))
    model = nn.Sequential(conv(3, 4, 3), norm(4), nn.ReLU(), pool(2), nn.Upsample(scale_factor=2))
    if dtype == torch.float64:
        # Off the CPU, torch 2.13 makes this gradient contiguous first, so it rounds differently.
        model.append(nn.GroupNorm(2, 4))

    def run(x):
        assert x.is_contiguous(memory_format=memory_format)
        moved = copy.deepcopy(model).to(x.device, dtype, memory_format=memory_format)
        out = moved(x)
        grads = torch.autograd.grad(out.sin().sum(), [x, *moved.parameters()], retain_graph=True)
        return out, grads, [tensor.stride() for tensor in (out, out.cpu(), *grads)]

    matches_cpu(
        run,
        torch.randn(2, 3, *[6] * dims, dtype=dtype)
        .to(memory_format=memory_format)
        .requires_grad_(),
    )

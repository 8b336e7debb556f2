import copy

import pytest
import torch
from torch import nn

OPTIMIZERS = [
    (optimizer, {implementation: True} if implementation else {"foreach": False})
    for optimizer in (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW, torch.optim.Adagrad)
    for implementation in (None, "foreach", "fused")
]


@pytest.mark.parametrize(("optimizer_type", "options"), OPTIMIZERS)
@pytest.mark.usefixtures("fallback", "sanitized")
def test_a_step_that_overflows_is_skipped_as_on_the_cpu(optimizer_type, options):
    torch.manual_seed(0)
    initial, x = nn.Linear(4, 3), torch.randn(5, 4)

    def train(device):
        model = copy.deepcopy(initial).to(device)
        optimizer = optimizer_type(model.parameters(), lr=0.1, **options)
        scaler = torch.amp.GradScaler(device, init_scale=4.0, growth_interval=2)
        weights, scales = [], []
        for boost in (1, 1e5, 1, 1):  # The second step's gradients do not fit in float16.
            optimizer.zero_grad()
            with torch.autocast(device, torch.float16):
                output = model(x.to(device))
            assert output.dtype == torch.float16
            scaler.scale(output.float().square().sum() * boost).backward()
            scaler.step(optimizer)
            scaler.update()
            weights.append(model.weight.detach().to("cpu", copy=True))
            scales.append(scaler.get_scale())
        return weights, scales

    weights, scales = train("openreg")
    assert scales == [4, 2, 2, 4]
    assert torch.equal(weights[1], weights[0])
    assert not torch.equal(weights[2], weights[1])
    torch.testing.assert_close((weights, scales), train("cpu"))


def test_an_overflow_on_one_device_skips_the_step_on_both():
    weights = [torch.ones(2, device=f"openreg:{index}", requires_grad=True) for index in (0, 1)]
    optimizer = torch.optim.AdamW(weights, fused=True)
    scaler = torch.amp.GradScaler("openreg")
    scaler.scale(weights[0].sum() + (weights[1].sum() * torch.inf).to("openreg:0")).backward()
    scaler.step(optimizer)
    scaler.update()
    assert [weight.tolist() for weight in weights] == [[1, 1], [1, 1]]
    assert scaler.get_scale() == 2**15


def test_unscaling_before_clipping_and_restoring_the_state():
    weight = torch.ones(2, device="openreg", requires_grad=True)
    optimizer, scaler = torch.optim.SGD([weight], lr=1), torch.amp.GradScaler("openreg", 8.0)
    scaler.scale((weight * 3).sum()).backward()
    assert weight.grad.tolist() == [24, 24]
    scaler.unscale_(optimizer)
    assert weight.grad.tolist() == [3, 3]
    nn.utils.clip_grad_value_([weight], 2)
    scaler.step(optimizer)
    scaler.update()
    assert weight.tolist() == [-1, -1]
    restored = torch.amp.GradScaler("openreg")
    restored.load_state_dict(scaler.state_dict())
    assert restored.scale(torch.ones((), device="openreg")).item() == 8

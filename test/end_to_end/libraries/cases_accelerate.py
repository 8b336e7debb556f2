"""Run by `test_libraries.py`, on two devices of 24 MiB."""

import copy

import accelerate
import pytest
import torch
import transformers
from torch import nn


@pytest.fixture(autouse=True)
def start_afresh():
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    accelerate.utils.release_memory()
    torch.manual_seed(0)


@pytest.mark.parametrize(("precision", "dtype"), [("no", None), ("bf16", torch.bfloat16)])
def test_a_prepared_loop_has_the_cpus_losses(precision, dtype):
    def losses(model, optimizer, loader, backward):
        for batch in loader:
            optimizer.zero_grad()
            loss = model(batch).float().square().mean()
            backward(loss)
            optimizer.step()
            yield loss.item()

    initial, loader = nn.Linear(4, 4), torch.utils.data.DataLoader(torch.randn(12, 4), 4)
    model, accelerator = copy.deepcopy(initial), accelerate.Accelerator(mixed_precision=precision)
    prepared = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1), loader)
    assert model.weight.device.type == "openreg"
    forward = torch.autocast("cpu", dtype, enabled=dtype is not None)(initial.forward)
    expected = losses(
        forward, torch.optim.SGD(initial.parameters(), 0.1), loader, torch.Tensor.backward
    )
    assert list(losses(*prepared, accelerator.backward)) == pytest.approx(list(expected))


def test_the_batch_shrinks_until_it_fits():
    tried = []

    @accelerate.find_executable_batch_size(starting_batch_size=16)
    def step(batch_size):
        tried.append(batch_size)
        batch = torch.ones(batch_size, 2**18, device="openreg")  # A MiB for each row.
        return (batch + 1).mean().item()

    assert step() == 2
    assert tried[0] == 16
    assert 4 < tried[-1] <= 12


def test_a_model_too_large_for_one_device_is_spread_over_two(tmp_path):
    config = transformers.GPT2Config(
        vocab_size=64, n_positions=16, n_embd=128, n_layer=36, n_head=2, eos_token_id=0
    )
    model = transformers.GPT2LMHeadModel(config).eval()
    assert model.get_memory_footprint() > torch.openreg.get_device_properties().total_memory
    model.save_pretrained(tmp_path)
    spread = transformers.GPT2LMHeadModel.from_pretrained(tmp_path, device_map="auto")
    assert {str(each.device) for each in spread.parameters()} == {"openreg:0", "openreg:1"}
    tokens = torch.randint(64, (1, 4))
    with torch.no_grad():
        loss = spread(tokens.to("openreg"), labels=tokens.to("openreg")).loss
        torch.testing.assert_close(loss.cpu(), model(tokens, labels=tokens).loss)
    generated = spread.generate(tokens.to("openreg"), max_new_tokens=2)
    assert generated.tolist() == model.generate(tokens, max_new_tokens=2).tolist()

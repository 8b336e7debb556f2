"""Generators. A device's numbers need not be the CPU's, but they must be repeatable and random."""

from collections.abc import Callable

import torch
from torch.utils.checkpoint import checkpoint

from openreg_tools.check.registry import check
from openreg_tools.check.testing import equal, last_device, raises, second_device


def draw(device: torch.device, generator: torch.Generator | None = None) -> list[float]:
    return torch.randn(20, device=device, generator=generator).tolist()


# A way to draw into a tensor of 0.5s, and the mean and the standard deviation that it gives.
DISTRIBUTIONS: dict[str, tuple[Callable[[torch.Tensor], torch.Tensor], float, float]] = {
    "uniform": (lambda x: x.uniform_(2, 4), 3, 3**-0.5),
    "normal": (lambda x: x.normal_(1, 2), 1, 2),
    "exponential": (lambda x: x.exponential_(2), 0.5, 0.5),
    "bernoulli": (lambda x: torch.bernoulli(x / 5), 0.1, 0.3),
    "randint": (lambda x: torch.randint_like(x, 3), 1, (2 / 3) ** 0.5),
    "randperm": (lambda x: torch.randperm(len(x), device=x.device) / len(x), 0.5, 12**-0.5),
    "multinomial": (lambda x: x[:2].multinomial(len(x), replacement=True), 0.5, 0.5),
    "dropout": (lambda x: torch.nn.functional.dropout(x, 0.2), 0.5, 0.25),
}


@check(DISTRIBUTIONS)
def draws_have_their_distribution(device: torch.device, name: str) -> None:
    sample, mean, deviation = DISTRIBUTIONS[name]
    torch.manual_seed(0)
    values = sample(torch.full((40_000,), 0.5).to(device)).cpu().double()
    for found, wanted in [(values.mean().item(), mean), (values.std().item(), deviation)]:
        assert abs(found - wanted) < 0.05 * deviation, f"A moment is {found:.3f}, not {wanted:.3f}"


@check(DISTRIBUTIONS)
def the_seed_decides_the_numbers(device: torch.device, name: str) -> None:
    def draw_twice(seed: int) -> list[list[float]]:
        torch.manual_seed(seed)
        halves = [torch.full((200,), 0.5).to(last_device(device)) for _ in range(2)]
        return [DISTRIBUTIONS[name][0](each).tolist() for each in halves]

    first, second = draw_twice(1)
    assert first != second, "Two draws in a row gave the same numbers"
    assert draw_twice(1) == [first, second], "Equal seeds gave different numbers"
    assert draw_twice(2) != [first, second], "Different seeds gave equal numbers"


@check(DISTRIBUTIONS)
def a_draw_leaves_the_cpus_generator_alone(device: torch.device, name: str) -> None:
    state = torch.get_rng_state()
    DISTRIBUTIONS[name][0](torch.full((200,), 0.5).to(device))
    assert torch.equal(torch.get_rng_state(), state), "It drew from the CPU's generator"


@check()
def each_device_has_its_own_generator(device: torch.device) -> None:
    other = second_device(device)
    torch.manual_seed(1)
    alone = draw(other)
    torch.manual_seed(1)
    draw(device)
    assert draw(other) == alone, "A draw on one device moved another's generator"


@check()
def a_saved_state_repeats_the_numbers(device: torch.device) -> None:
    last, module = last_device(device), torch.get_device_module(device)
    state = module.get_rng_state(last.index)
    first = draw(last)
    assert draw(last) != first
    module.set_rng_state(state, str(last))
    assert draw(last) == first, "Restoring the state did not repeat the numbers"


@check()
def a_bad_state_is_refused_and_changes_nothing(device: torch.device) -> None:
    module = torch.get_device_module(device)
    state = module.get_rng_state()
    with raises(RuntimeError, "size"):
        module.set_rng_state(state[:-9])
    equal(module.get_rng_state(), state)


@check()
def fork_rng_restores_the_state(device: torch.device) -> None:
    with torch.random.fork_rng(devices=[0], device_type=device.type):
        inside = draw(device)
    equal(draw(device), inside)


@check()
def a_generator_of_ones_own_leaves_the_default_alone(device: torch.device) -> None:
    module = torch.get_device_module(device)
    state = module.get_rng_state()
    first, second = (torch.Generator(device).manual_seed(3) for _ in range(2))
    equal(first.initial_seed(), 3)
    equal(draw(device, first), draw(device, second))
    equal(module.get_rng_state(), state)


@check(["reentrant", "non-reentrant"])
def checkpointed_dropout_draws_the_same_mask_again(device: torch.device, kind: str) -> None:
    x = torch.ones(200, device=last_device(device), requires_grad=True)
    y = checkpoint(torch.nn.Dropout(0.5), x, use_reentrant=kind == "reentrant")
    y.sum().backward()
    equal(y.detach().cpu().unique(), [0, 2])
    equal(x.grad, y)

import copy
import pickle

import pytest
import torch

from openreg._build import PARTS


def draw(device, **options):
    return torch.randn(20, device=device, **options).tolist()


def test_equal_seeds_give_the_cpus_numbers_on_every_device(fallback):
    torch.manual_seed(5)
    # Equal only if no draw moves another device's generator.
    assert draw("openreg:0") == draw("openreg:1") == draw("cpu")


def test_manual_seed_seeds_only_the_current_device():
    torch.manual_seed(1)
    with torch.openreg.device(1):
        torch.openreg.manual_seed(2)
        assert torch.openreg.initial_seed() == 2
    assert [generator.initial_seed() for generator in torch.openreg.default_generators] == [1, 2]
    assert torch.initial_seed() == 1


def test_unpredictable_seeds():
    torch.manual_seed(1)
    first, second = torch.openreg.default_generators
    torch.openreg.seed()
    assert first.initial_seed() != second.initial_seed() == 1
    torch.openreg.seed_all()
    assert first.initial_seed() == second.initial_seed() != 1


def test_all_states_can_be_saved_together():
    states = torch.openreg.get_rng_state_all()
    first = draw("openreg:0"), draw("openreg:1")
    torch.openreg.set_rng_state_all(states)
    assert (draw("openreg:0"), draw("openreg:1")) == first


def test_a_generator_of_ones_own_leaves_the_default_alone(fallback):
    state = torch.openreg.get_rng_state()
    generator = torch.Generator("openreg").manual_seed(3)
    clone = generator.clone_state()
    expected = draw("cpu", generator=torch.Generator().manual_seed(3))
    assert draw("openreg", generator=generator) == draw("openreg", generator=clone) == expected
    assert torch.equal(torch.openreg.get_rng_state(), state)


@pytest.mark.needs("compat")
@pytest.mark.parametrize("device", ["openreg:1", "cpu"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_generator_goes_on_from_the_same_place(device, duplicate):
    generator = torch.Generator(device).manual_seed(3)
    draw(device, generator=generator)
    twin = duplicate(generator)
    assert (twin.device, twin.initial_seed()) == (torch.device(device), 3)
    assert draw(device, generator=twin) == draw(device, generator=generator)


def test_no_offset_is_made_up():
    refusal = "has no offset" if "cards" in PARTS else "CPU Generator does not use offset"
    with pytest.raises(RuntimeError, match=refusal):
        torch.Generator("openreg").get_offset()


def test_a_graphsafe_state_is_shared_and_can_be_swapped():
    generator, reference = (torch.Generator(each).manual_seed(3) for each in ("openreg", "cpu"))
    shared = generator.graphsafe_get_state()
    assert draw("openreg", generator=generator) == draw("cpu", generator=reference)
    generator.graphsafe_set_state(torch.Generator("openreg").manual_seed(4))
    fresh = torch.Generator().manual_seed(4)
    assert draw("openreg", generator=generator) == draw("cpu", generator=fresh)
    generator.graphsafe_set_state(shared)
    assert draw("openreg", generator=generator) == draw("cpu", generator=reference)
    with pytest.raises(RuntimeError, match="found 'cpu'"):
        generator.graphsafe_set_state(reference)

import pytest
import torch

from openreg._testing import hold


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str
)
def test_uniform_gives_the_cpus_numbers(dtype, same_as_cpu):
    def draw(t):
        torch.manual_seed(7)
        return t.clone().uniform_(), t.clone().t().uniform_(-0.3, 1.7), t[1:, ::3].uniform_(2, 3), t

    same_as_cpu(draw, torch.zeros(37, 71, dtype=dtype))


def test_uniform_leaves_the_cpus_state_in_its_generator():
    cpu, device = torch.Generator().manual_seed(1), torch.Generator("openreg").manual_seed(1)
    for size in (0, 1, 623, 624, 625, 5000):
        torch.empty(size).uniform_(generator=cpu)
        torch.empty(size, device="openreg").uniform_(generator=device)
        assert torch.equal(device.get_state(), cpu.get_state())


def test_a_cpu_tensor_refuses_a_device_generator():
    with pytest.raises(RuntimeError, match="generator"):
        torch.empty(2).uniform_(generator=torch.Generator("openreg"))


def test_numbers_follow_the_order_of_the_calls():
    torch.manual_seed(3)
    expected = [torch.empty(700).uniform_() for _ in range(2)]
    first, second = torch.empty(2, 700, device="openreg")
    slow = torch.openreg.Stream()
    with hold(slow):
        with slow:
            first.uniform_()
        assert torch.equal(second.uniform_().cpu(), expected[1])
    slow.synchronize()
    assert torch.equal(first.cpu(), expected[0])


@pytest.mark.parametrize(
    "mistake",
    [
        lambda d: torch.empty(2, device=d).uniform_(1, 0),
        lambda d: torch.empty(2, device=d).uniform_(0, 1e39),
        lambda d: torch.empty(1, device=d).expand(2).uniform_(),
        lambda d: torch.empty(2, dtype=torch.int32, device=d).uniform_(),
    ],
)
def test_errors(mistake, same_error_as_cpu):
    same_error_as_cpu(mistake)

"""Which mixtures of devices CUDA refuses, and which it allows."""

from collections.abc import Callable

import torch
import torch.nn.functional as F

from openreg_tools.check.registry import check
from openreg_tools.check.testing import equal, raises, refuses_the_mixture, second_device

Binary = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

# An operator, and the shapes of its operands.
BINARY: dict[str, tuple[Binary, list[tuple[int, ...]]]] = {
    "add": (torch.add, [(3,), (3,)]),
    "mm": (torch.mm, [(2, 3), (3, 2)]),
    "dot": (torch.dot, [(3,), (3,)]),
    "cat": (lambda a, b: torch.cat([a, b]), [(3,), (3,)]),
    "masked_fill_": (lambda a, b: a.masked_fill_(b.bool(), 0), [(3,), (3,)]),
    "conv": (F.conv1d, [(1, 2, 4), (2, 2, 3)]),
    "linear": (F.linear, [(2, 3), (4, 3)]),
    "one-element": (torch.mul, [(1,), (1,)]),
}


@check(BINARY, ["cpu", "other-device"])
def an_operand_elsewhere_is_refused(device: torch.device, name: str, where: str) -> None:
    op, (first, second) = BINARY[name]
    elsewhere = torch.device("cpu") if where == "cpu" else second_device(device)
    op(torch.ones(first).to(device), torch.ones(second).to(device))  # Together, they are taken.
    for here, there in [(device, elsewhere), (elsewhere, device)]:
        a, b = torch.ones(first).to(here), torch.ones(second).to(there)
        with refuses_the_mixture(device):
            op(a, b)


@check(["add", "one-element", "masked_fill_"])
def a_scalar_on_another_device_is_refused(device: torch.device, name: str) -> None:
    x, scalar = torch.ones(3).to(device), torch.ones(()).to(second_device(device))
    with refuses_the_mixture(device):
        BINARY[name][0](x, scalar)


REFUSED: dict[str, Callable[[torch.Tensor], object]] = {
    "embedding-cpu-indices": lambda x: F.embedding(torch.tensor([0, 1]), x),
    "index_select-cpu-indices": lambda x: x.index_select(0, torch.tensor([0, 1])),
    "gather-cpu-indices": lambda x: x[0].gather(0, torch.tensor([0, 1])),
    "cpu-tensor-device-indices": lambda x: torch.ones(3)[x[0].long()],
    "written-cpu-scalar": lambda x: torch.ones(()).add_(x[0, 0]),
    "two-cpu-scalars": lambda x: torch.add(torch.ones(()), torch.ones(()), out=x[0, 0]),
    "cpu-tensor-device-fill": lambda x: torch.ones(2).masked_fill_(torch.ones(2).bool(), x[0, 0]),
}


@check(REFUSED)
def a_mixture_is_refused(device: torch.device, name: str) -> None:
    x = torch.ones(3, 3).to(device)
    with raises(RuntimeError, "same device|CPU scalar"):
        REFUSED[name](x)


@check()
def numpy_is_refused(device: torch.device) -> None:
    with raises(TypeError, f"{device.type}.*cpu"):
        torch.empty(1, device=device).numpy()


@check(["rand", "randn", "randperm"], step="rng")
def a_generator_of_another_type_is_refused(device: torch.device, draw: str) -> None:
    for owner, place in [("cpu", device.type), (device.type, "cpu")]:
        generator = torch.Generator(owner)
        with raises(RuntimeError, f"'{place}'.*generator.*'{owner}"):
            getattr(torch, draw)(3, generator=generator, device=place)


@check()
def lengths_for_packing_must_be_on_the_cpu(device: torch.device) -> None:
    padded, lengths = torch.ones(3, 2).to(device), torch.tensor([3, 1]).to(device)
    with raises(RuntimeError, "lengths"):
        torch.nn.utils.rnn.pack_padded_sequence(padded, lengths)


WITH_A_SCALAR: dict[str, Binary] = {
    "add": lambda x, s: x + s,
    "mul": lambda x, s: s * x,
    "sub": lambda x, s: s - x,
    "div_": lambda x, s: x.div_(s),
    "lt": lambda x, s: x < s,
    "where": lambda x, s: torch.where(x > 1, x, s),
    "fill_": lambda x, s: x.fill_(s),
    "masked_fill_": lambda x, s: x.masked_fill_(x > 1, s),
    "index_fill_": lambda x, s: x.index_fill_(0, x[:1].long(), s),
}


@check(WITH_A_SCALAR)
def a_cpu_scalar_is_allowed(device: torch.device, name: str) -> None:
    op = WITH_A_SCALAR[name]
    result = op(torch.arange(3.0).to(device), torch.tensor(2.0))
    equal(result.device, device)
    equal(result, op(torch.arange(3.0), torch.tensor(2.0)))


@check(["positions", "mask"])
def cpu_indices_are_allowed(device: torch.device, kind: str) -> None:
    index = torch.tensor([2, 0] if kind == "positions" else [True, False, True])
    x = torch.arange(3.0).to(device)
    equal(x[index], torch.arange(3.0)[index])
    x[index] = 7
    equal(x, [7, 1, 7])


@check()
def a_cpu_tensor_is_written_through_device_indices(device: torch.device) -> None:
    host = torch.zeros(3)
    host[torch.tensor([0, 2]).to(device)] = torch.tensor([1.0, 2.0])
    equal(host, [1, 0, 2])


@check()
def slices_are_assigned_between_any_devices(device: torch.device) -> None:
    host = torch.zeros(4)
    x, y = host.to(device), host.to(second_device(device))
    x[::2] = torch.tensor([1.0, 2.0])
    y[1:] = x[:3]
    host[:2] = y[1::2]
    equal(host, [1, 2, 0, 0])


@check()
def results_stay_with_their_operands(device: torch.device) -> None:
    x = torch.ones(2, 2).to(second_device(device))
    results = x + x, x.sin(), x @ x, torch.zeros_like(x), x.nonzero()
    equal({result.device for result in results}, {x.device})
    equal(torch.accelerator.current_device_index(), 0)


@check(["loop", "foreach"])
def adam_keeps_its_step_on_the_cpu(device: torch.device, implementation: str) -> None:
    def run(place: torch.device) -> torch.Tensor:
        weight = torch.ones(3, device=place, requires_grad=True)
        optimizer = torch.optim.Adam([weight], foreach=implementation == "foreach")
        weight.sin().sum().backward()
        optimizer.step()
        assert optimizer.state[weight]["step"].is_cpu
        return weight.cpu()

    torch.testing.assert_close(run(device), run(torch.device("cpu")))


@check(database="operators and foreach", quick=False)
def opinfo(device: torch.device, name: str) -> None:
    from openreg_tools.check import sweeps

    sweeps.device_rules(device, name)

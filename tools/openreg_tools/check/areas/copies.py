"""Copies, views and resizing: what the minimal operators must do."""

import itertools
from collections.abc import Callable

import torch

from openreg_tools.check.registry import check
from openreg_tools.check.testing import dtype_named, equal, last_device, raises, second_device

DTYPES = "bool uint8 uint16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"


@check(DTYPES.split())
def values_survive_a_round_trip(device: torch.device, dtype: str) -> None:
    host = torch.arange(6).view(2, 3).to(dtype_named(dtype))
    moved = host.to(device)
    equal((moved.device, moved.dtype), (device, host.dtype))
    equal(moved.cpu(), host)
    equal(moved[0, 2].item(), host[0, 2].item())


VIEWS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "whole": lambda t: t[:4, :4].contiguous(),
    "transposed": lambda t: t[:4, :4].contiguous().t(),
    "gaps": lambda t: t[::2, 1::2],
    "conjugate": lambda t: t[:4, :4].contiguous().conj(),
    "negative": lambda t: torch.ops.aten._neg_view(t[4:, 4:]),
}
BROADCAST_VIEWS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "row": lambda t: t[1, :4],
    "column": lambda t: t[:4, :1],
    "scalar": lambda t: t[1, 1],
}


@check(
    ["cpu-to-0", "0-to-cpu", "0-to-0", "cpu-to-1", "1-to-cpu", "1-to-1", "0-to-1", "1-to-0"],
    ["float32-to-float32", "int64-to-float16", "complex64-to-complex64"],
    ["blocking", "non_blocking"],
)
def copies_match_the_cpu_and_leave_gaps_alone(
    device: torch.device, route: str, dtypes: str, mode: str
) -> None:
    places = {"cpu": torch.device("cpu"), "0": device}
    source, target = (places.get(end) or second_device(device) for end in route.split("-to-"))
    from_dtype, to_dtype = map(dtype_named, dtypes.split("-to-"))
    values = torch.randn(8, 8, dtype=torch.promote_types(from_dtype, torch.float32))
    values = (values * 9).to(from_dtype)
    reads = VIEWS | BROADCAST_VIEWS

    def run(read: str, write: str, source: torch.device, target: torch.device) -> object:
        base = torch.full((8, 8), -1, dtype=to_dtype).to(target)
        view = VIEWS[write](base)
        view.copy_(reads[read](values.to(source)), non_blocking=mode == "non_blocking")
        if mode == "non_blocking" and base.is_cpu and source.type != "cpu":
            torch.accelerator.synchronize(source)
        return base.cpu(), view.cpu()

    for read, write in itertools.product(reads, VIEWS):
        torch.testing.assert_close(
            run(read, write, source, target),
            run(read, write, places["cpu"], places["cpu"]),
            rtol=0,
            atol=0,
            msg=f"A copy from a view ({read}) into a view ({write}) differs from the CPU's",
        )


BAD_COPIES: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "overlap": lambda x: x[1:].copy_(x[:-1]),
    "repeated-target": lambda x: x[:1].expand(4).copy_(x),
    "shorter-source": lambda x: x.copy_(torch.ones(3).to(x.device)),
    "wider-source": lambda x: x.copy_(torch.ones(2, 4)),
}


@check(BAD_COPIES)
def a_bad_copy_is_refused_and_changes_nothing(device: torch.device, name: str) -> None:
    x = torch.arange(4.0).to(device)
    with raises(RuntimeError):
        BAD_COPIES[name](x)
    equal(x, [0, 1, 2, 3])


@check()
def empty_tensors_can_be_copied_and_printed(device: torch.device) -> None:
    for shape in [(0,), (1, 0, 3)]:
        x = torch.empty(shape, device=device)
        equal(x.clone().shape, shape)
        equal(x.cpu().to(last_device(device)).shape, shape)
        assert f"device='{device}'" in repr(x)


@check()
def printing_shows_the_values_and_the_device(device: torch.device) -> None:
    x = torch.tensor([1.5, -2.0], device=last_device(device))
    equal(repr(x), f"tensor([ 1.5000, -2.0000], device='{last_device(device)}')")


ALIASES: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "view": lambda x: x.view(2, 3),
    "reshape": lambda x: x.reshape(3, 2).t(),
    "as_strided": lambda x: x.as_strided((2,), (3,), 1),
    "unfold": lambda x: x.unfold(0, 2, 3),
    "set_": lambda x: x.new_empty(0).set_(x.untyped_storage(), 2, (2,), (2,)),
}


@check(ALIASES)
def a_write_through_an_alias_changes_the_base(device: torch.device, name: str) -> None:
    def run(base: torch.Tensor) -> torch.Tensor:
        alias = ALIASES[name](base)
        alias.copy_(-torch.arange(1.0, alias.numel() + 1).view(alias.shape))
        return base

    equal(run(torch.arange(6.0).to(device)), run(torch.arange(6.0)))


@check(["tensor", "storage"])
def growing_keeps_the_contents(device: torch.device, what: str) -> None:
    x = torch.arange(4.0).to(last_device(device))
    view = x[1:]
    if what == "tensor":
        x.resize_(100_000)
    else:
        x.untyped_storage().resize_(400_000)
    equal((x.untyped_storage().nbytes(), x.device), (400_000, last_device(device)))
    equal(x[:4], [0, 1, 2, 3])
    equal(view, [1, 2, 3])


@check()
def moving_keeps_the_memory_format(device: torch.device) -> None:
    host = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    moved = host.to(device)
    equal(moved.stride(), host.stride())
    equal(moved.contiguous(), host)


@check()
def moving_a_module_keeps_its_parameters_and_their_ties(device: torch.device) -> None:
    first, second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    second.weight = weight = first.weight
    torch.nn.Sequential(first, second).to(device)
    equal(first.weight.device, device)
    assert first.weight is second.weight, "A shared weight became two"
    assert first.weight is weight, "An optimizer made before the move would hold the old weight"

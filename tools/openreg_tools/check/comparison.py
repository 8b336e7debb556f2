"""Runs one call on the CPU and on a device, and compares what it did."""

import contextlib
import dataclasses
import functools
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from openreg_tools.check.arguments import (
    CPU,
    copy_to,
    is_plain,
    leaves,
    map_leaves,
    map_tensors,
    tensors_in,
    whole_storage,
)
from openreg_tools.check.excuses import ConvertingResults, freedom_in
from openreg_tools.check.results import Inapplicable, is_not_implemented
from openreg_tools.reference import tolerance as rounding
from openreg_tools.reference.operators import Freedom


@dataclass
class Call:
    label: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    requires_grad: bool = False  # Otherwise the arguments are detached.


@dataclass(frozen=True)
class Tolerance:
    """How a call may differ from the CPU's. By default, in no bit but those of a NaN."""

    # Floating-point values may be off by this many epsilons, times the tensor's largest value.
    epsilons: int = 0
    uninitialized: bool = False  # The values of the results mean nothing.
    # Allows what any accelerator may do in its own way: rounding, the strides of new tensors,
    # random numbers, and the response to a call that the CPU refuses.
    portable: bool = False
    random: bool = False  # The call draws numbers, though it leaves the generators as they were.


EXACT = Tolerance()


@dataclass
class Outcome:
    metadata: dict[str, Any] = field(default_factory=dict)  # Compared with `==`.
    values: dict[str, torch.Tensor] = field(default_factory=dict)  # On the CPU.
    result: Any = None
    error: str | None = None
    not_implemented: bool = False  # That is what the error says.
    used_rng: bool = False  # It used the CPU's generator.


class Difference(NamedTuple):
    text: str
    not_implemented: bool


@dataclass
class Comparison:
    """The sum of some calls. With no difference it is still no pass, unless one was compared."""

    differences: list[Difference] = field(default_factory=list)
    calls: int = 0  # That ran on the device.
    refusal: str = ""  # The CPU's error for the first call that was left out.

    def __add__(self, other: "Comparison") -> "Comparison":
        return Comparison(
            self.differences + other.differences,
            self.calls + other.calls,
            self.refusal or other.refusal,
        )


def seed(device: torch.device) -> None:
    """Seeds the CPU and `device`'s kind. `torch.manual_seed` would take longer than most calls."""
    torch.default_generator.manual_seed(1)
    if seed_all := getattr(torch.get_device_module(device), "manual_seed_all", None):
        seed_all(1)


def gradients(outputs: Any, inputs: Any) -> tuple[torch.Tensor | None, ...]:
    """Of a weighted sum of the outputs. Equal weights would hide a gradient that is permuted."""
    outputs = [tensor for tensor in tensors_in(outputs) if tensor.requires_grad]
    inputs = [tensor for tensor in tensors_in(inputs) if tensor.requires_grad]
    if not outputs or not inputs:
        return ()
    outputs = [tensor if is_plain(tensor) else tensor.to_dense() for tensor in outputs]
    generator = torch.Generator().manual_seed(2)

    def weights_for(output: torch.Tensor) -> torch.Tensor:
        """They have few digits, so that they are the same in every dtype."""
        drawn = torch.randn(2, *output.shape, generator=generator, dtype=torch.float32)
        real, imaginary = drawn.bfloat16().float()
        weights = torch.complex(real, imaginary) if output.is_complex() else real
        return weights.to(output.dtype).to(output.device)

    weights = [weights_for(tensor) for tensor in outputs]
    return tuple(torch.autograd.grad(outputs, inputs, weights, allow_unused=True))


def with_backward(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        output = function(*args, **kwargs)
        return {"output": output, "gradients": gradients(output, (args, kwargs))}

    return run


def _record(outcome: Outcome, tree: Any, device: torch.device, tolerance: Tolerance) -> None:
    """Records everything in `tree`, and which tensors are one tensor or share a storage."""
    first_seen: dict[object, str] = {}
    for path, leaf in leaves(tree):
        is_argument = path.startswith(("args", "kwargs"))
        if not isinstance(leaf, torch.Tensor):
            if not is_argument:
                outcome.metadata[path] = repr(leaf)
            continue
        # Of new tensors, any device may give one where the CPU gives two.
        seen = first_seen if is_argument or not tolerance.portable else dict(first_seen)
        if (same := seen.setdefault(id(leaf), path)) != path:
            outcome.metadata[path] = {"is": same}
        else:
            outcome.metadata[path] = metadata = {
                "shape": tuple(leaf.shape),
                "dtype": leaf.dtype,
                "layout": leaf.layout,
                "requires_grad": leaf.requires_grad,
                "on the device": is_argument or leaf.device == device,
            }
            if is_plain(leaf):
                metadata["storage"] = seen.setdefault(leaf.untyped_storage(), path)
            if is_plain(leaf) and not tolerance.portable:
                metadata["strides"] = leaf.stride()
                metadata["offset"] = leaf.storage_offset()
                metadata["conj, neg"] = leaf.is_conj(), leaf.is_neg()
        if not tolerance.uninitialized and not (is_argument and is_plain(leaf)):
            value = leaf.detach().cpu()
            outcome.values[path] = value if is_plain(value) else value.to_dense()


def observe(call: Call, device: torch.device, tolerance: Tolerance = EXACT) -> Outcome:
    """Runs `call` on a copy of its arguments."""
    args, kwargs = copy_to((call.args, call.kwargs), device, requires_grad=call.requires_grad)
    tree = {"args": args, "kwargs": kwargs}
    # Whole storages, to catch a write between the elements, or to an argument that is only read.
    storages = {
        f"storage of {path}": (leaf, leaf.shape, leaf.untyped_storage().nbytes() // leaf.itemsize)
        for path, leaf in leaves(tree)
        if isinstance(leaf, torch.Tensor) and is_plain(leaf) and not leaf.is_meta
    }
    outcome = Outcome()
    seed(device)
    state = torch.get_rng_state()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            tree["result"] = outcome.result = call.function(*args, **kwargs)
        except Exception as error:
            outcome.error = f"{type(error).__name__}: {error}".partition("\n")[0]
            outcome.not_implemented = is_not_implemented(error)
            return outcome
    outcome.used_rng = not torch.equal(torch.get_rng_state(), state)
    if not tolerance.portable:
        outcome.metadata["warned of a resize"] = any(
            "was resized" in str(w.message) for w in caught
        )
    _record(outcome, tree, device, tolerance)
    for path, (tensor, shape, length) in storages.items():
        has_new_strides = tolerance.portable and tensor.shape != shape
        if not tolerance.uninitialized and not has_new_strides:
            outcome.values[path] = whole_storage(tensor, tensor.dtype).cpu()[:length]
    return outcome


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.resolve_conj().resolve_neg().flatten()
    return flat.clone(memory_format=torch.contiguous_format).view(torch.uint8)


def _compare_exactly(actual: torch.Tensor, expected: torch.Tensor, epsilons: int) -> str | None:
    """What differs, or `None`."""
    if actual.shape == expected.shape and torch.equal(_bits(actual), _bits(expected)):
        return None
    atol = 0.0
    if epsilons and rounding.is_inexact(expected):
        largest = expected.abs().nan_to_num(posinf=0).max().item()
        atol = epsilons * torch.finfo(expected.dtype).eps * largest
    try:
        torch.testing.assert_close(actual, expected, rtol=0, atol=atol, equal_nan=True)
    except AssertionError as error:
        return " ".join(str(error).split())
    if epsilons or torch.equal(_bits(actual.nan_to_num()), _bits(expected.nan_to_num())):
        return None
    return "zeros of different signs"


def _converted(call: Call, convert: Callable[[Any], Any]) -> Call:
    """With `convert` applied to the whole storage of each argument, so that views stay views."""
    storages: dict[object, torch.Tensor] = {}

    def convert_tensor(tensor: torch.Tensor) -> torch.Tensor:
        if not rounding.is_inexact(tensor) or tensor.is_meta:
            return tensor
        if is_plain(tensor) and not tensor.is_conj() and not tensor.is_neg():
            key = tensor.untyped_storage(), tensor.dtype
            if key not in storages:
                storages[key] = convert(whole_storage(tensor, tensor.dtype))
            copy = storages[key].as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        else:
            copy = convert(tensor.detach())
        return copy.detach().requires_grad_(tensor.requires_grad)

    args, kwargs = map_leaves(
        lambda leaf: convert(leaf) if isinstance(leaf, torch.dtype) else leaf,
        map_tensors(convert_tensor, (call.args, call.kwargs)),
    )
    return dataclasses.replace(call, args=args, kwargs=kwargs)


def _compare_portably(
    call: Call, actual: Outcome, expected: Outcome, tolerance: Tolerance
) -> str | None:
    """To the tolerance of `openreg compare`, with the same reruns on the CPU."""

    def run_converted(convert: Callable[[Any], Any]) -> Outcome:
        def function(*args: Any, **kwargs: Any) -> Any:
            with ConvertingResults(convert):
                return call.function(*args, **kwargs)

        converted = dataclasses.replace(_converted(call, convert), function=function)
        return observe(converted, CPU, tolerance)

    reruns = functools.cache(functools.partial(rounding.rerun_on_cpu, run_converted, True))
    freedom = functools.cache(lambda: freedom_in(lambda: observe(call, CPU, tolerance)))
    for path, wanted in expected.values.items():
        found = actual.values[path]
        if rounding.are_identical(found, wanted):
            continue
        if (mismatch := rounding.compare(found, wanted, None)) is None:
            continue
        follows_ties = wanted.dtype == torch.int64 or "gradients" in path
        if freedom() == Freedom.ALL or (freedom() == Freedom.TIES and follows_ties):
            continue
        if not rounding.is_inexact(wanted):
            return f"{path} {mismatch.text}"
        others = [each.values.get(path) for each in reruns(wanted.dtype)]
        usable = [each for each in others if each is not None and each.shape == wanted.shape]
        if mismatch := rounding.compare(found, wanted, None, usable):
            return f"{path} {mismatch.text}"
    return None


def _without_names(error: str | None, device: torch.device) -> str | None:
    """An error without the names of the device and of the kernel."""
    if error is None:
        return None
    error = re.sub(rf"{device.type}(:\d+)?|CPU|PrivateUse1", "cpu", error)
    error = re.sub(r"torch\.cpu\.", "torch.", error)
    return re.sub(r'^(\w+: )".*" (?=not implemented for)', r"\1", error)


def _first_difference(
    call: Call, actual: Outcome, expected: Outcome, device: torch.device, tolerance: Tolerance
) -> str | None:
    if _without_names(actual.error, device) != _without_names(expected.error, device):
        if expected.error is None:
            return f"raised {actual.error}"
        return f"raised {actual.error}, but the CPU raised {expected.error}"
    for path in expected.metadata | actual.metadata:
        found: Any = actual.metadata.get(path)
        wanted: Any = expected.metadata.get(path)
        if found != wanted:
            if isinstance(found, dict) and isinstance(wanted, dict):
                found, wanted = (
                    dict(found.items() - wanted.items()),
                    dict(wanted.items() - found.items()),
                )
            return f"{path} has {found}, but the CPU's has {wanted}"
    if tolerance.portable:
        is_random = tolerance.random or expected.used_rng
        return None if is_random else _compare_portably(call, actual, expected, tolerance)
    for path, wanted in expected.values.items():
        if difference := _compare_exactly(actual.values[path], wanted, tolerance.epsilons):
            return f"{path}: {difference}"
    return None


@dataclass(frozen=True)
class Harness:
    """A type of device, and the standard that it is held to."""

    device_type: str
    exact: bool = False  # It must have the CPU's bits, strides, random numbers and errors.
    # Each call runs once in each of these contexts, which go by name.
    modes: Mapping[str, Callable[[], contextlib.AbstractContextManager[Any]]] = field(
        default_factory=lambda: {"": contextlib.nullcontext}
    )

    def device_for(self, index: int) -> torch.device:
        """Samples take turns, so that some run on a device that is not the current one."""
        count = torch.get_device_module(self.device_type).device_count()
        return torch.device(self.device_type, index % min(count, 2))

    def reference(self, call: Call, tolerance: Tolerance = EXACT) -> Outcome:
        """The CPU's outcome."""
        return observe(call, CPU, dataclasses.replace(tolerance, portable=not self.exact))

    def compare(
        self, call: Call, index: int, tolerance: Tolerance = EXACT, expected: Outcome | None = None
    ) -> Comparison:
        """At most one difference for each mode. `expected` is the `reference`, if it is known."""
        tolerance = dataclasses.replace(tolerance, portable=not self.exact)
        expected = expected or self.reference(call, tolerance)
        if tolerance.portable and expected.error:
            # On real hardware, a bad call may take the device down.
            return Comparison(refusal=expected.error)
        device = self.device_for(index)
        found = []
        for name, mode in self.modes.items():
            with mode():
                actual = observe(call, device, tolerance)
            if what := _first_difference(call, actual, expected, device, tolerance):
                where = f"{call.label} on {device} {name}".rstrip()
                is_missing = actual.not_implemented and not expected.error
                found.append(Difference(f"{where}: {what}", is_missing))
        return Comparison(found, calls=1)


def assert_agrees(comparison: Comparison) -> None:
    """Raises `NotImplementedError` if that is all that is amiss, and otherwise `AssertionError`.

    Raises `Inapplicable` if nothing was compared.
    """
    __tracebackhide__ = True
    found = comparison.differences
    if wrong := [each.text for each in found if not each.not_implemented]:
        raise AssertionError("\n".join(wrong[:6]))
    if found:
        raise NotImplementedError("\n".join(each.text for each in found[:6]))
    if comparison.calls == 0 and comparison.refusal:
        raise Inapplicable(f"The CPU refuses every call, the first with {comparison.refusal}")
    if comparison.calls == 0:
        raise Inapplicable("torch has no sample to compare.")


def is_about_placement(error: str, device: torch.device) -> bool:
    """Whether `error`, after the name of its type, refuses a tensor for where it is.

    CUDA's kernels word their own checks, or just assert, so this asks only for a demand and a
    place. A failure of the device is no refusal, though it names the device too.
    """
    demand = r"expect|must|should|same|match|different|only|assert"
    place = rf"device|cpu|gpu|host|{device.type}(:\d|\W+\w*tensor)"
    failure = r"device-side|illegal (memory|address)"
    return (
        error.startswith("RuntimeError")
        and all(re.search(each, error.partition(":")[2], re.IGNORECASE) for each in (demand, place))
        and not re.search(failure, error)
    )

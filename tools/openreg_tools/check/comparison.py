"""Runs one call on the CPU and on a device, and compares what it did."""

import contextlib
import dataclasses
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from openreg_tools.check.arguments import CPU, copy_to, is_plain, leaves, tensors_in, whole_storage
from openreg_tools.check.results import Inapplicable, is_not_implemented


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
    # Allows what any accelerator may do in its own way: the lower half of the digits, the strides
    # of new tensors, random numbers, and the response to a call that the CPU refuses.
    portable: bool = False
    arbitrary: bool = False  # If `portable`, the values are random, or one of several right ones.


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
    weights = [
        torch.randn(tensor.shape, dtype=tensor.dtype, generator=generator).to(tensor.device)
        for tensor in outputs
    ]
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


def _rtol_and_atol(expected: torch.Tensor, tolerance: Tolerance) -> tuple[float, float]:
    """The relative one and the absolute one."""
    is_inexact = expected.is_floating_point() or expected.is_complex()
    if not is_inexact or not (tolerance.portable or tolerance.epsilons):
        return 0, 0
    epsilon = torch.finfo(expected.dtype).eps
    sizes = expected.abs().nan_to_num(posinf=0)
    if tolerance.portable:  # A sum that cancels is as inexact as a typical element.
        return epsilon**0.5, epsilon**0.5 * max(1.0, sizes.median().item())
    return 0, tolerance.epsilons * epsilon * sizes.max().item()


def _compare_values(
    actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance
) -> str | None:
    """What differs, or `None`."""
    if actual.shape == expected.shape and torch.equal(_bits(actual), _bits(expected)):
        return None
    rtol, atol = _rtol_and_atol(expected, tolerance)
    try:
        torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=True)
    except AssertionError as error:
        return " ".join(str(error).split())
    if tolerance.portable or tolerance.epsilons:
        return None
    if torch.equal(_bits(actual.nan_to_num()), _bits(expected.nan_to_num())):
        return None
    return "zeros of different signs"


def _without_names(error: str | None, device: torch.device) -> str | None:
    """An error without the names of the device and of the kernel."""
    if error is None:
        return None
    error = re.sub(rf"{device.type}(:\d+)?|CPU|PrivateUse1", "cpu", error)
    error = re.sub(r"torch\.cpu\.", "torch.", error)
    return re.sub(r'^(\w+: )".*" (?=not implemented for)', r"\1", error)


def _first_difference(
    actual: Outcome, expected: Outcome, device: torch.device, tolerance: Tolerance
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
    if tolerance.portable and (tolerance.arbitrary or expected.used_rng):
        return None
    for path, wanted in expected.values.items():
        if difference := _compare_values(actual.values[path], wanted, tolerance):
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
            if what := _first_difference(actual, expected, device, tolerance):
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

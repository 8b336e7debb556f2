"""Runs one call on the CPU and on the device, under both fallbacks, and compares what it did."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from openreg._testing import fallback_mode

from .arguments import CPU, copy_to, is_plain, leaves, tensors_in, whole_storage

FALLBACKS = ("allow", "copy")


@dataclass
class Call:
    label: str
    function: Callable
    args: tuple
    kwargs: dict = field(default_factory=dict)
    requires_grad: bool = False  # Otherwise the arguments are detached.


@dataclass(frozen=True)
class Leeway:
    """How a call may differ from the CPU's. By default, in no bit but those of a NaN."""

    # Floating-point values may be off by this many epsilons, times the tensor's largest value.
    epsilons: int = 0
    uninitialized: bool = False  # The values of the results mean nothing.


EXACT = Leeway()


@dataclass
class Outcome:
    facts: dict = field(default_factory=dict)  # Compared with `==`.
    values: dict = field(default_factory=dict)  # Tensors, on the CPU.
    result: object = None

    @property
    def error(self):
        return self.facts.get("error")


@dataclass
class Difference:
    where: str
    what: str
    error: str | None  # What the device raised, if the CPU did not.

    def __str__(self):
        return f"{self.where}: {self.what}"


def seed():
    """Equal seeds give equal numbers. `torch.manual_seed` would take longer than most calls."""
    for generator in (torch.default_generator, *torch.openreg.default_generators):
        generator.manual_seed(1)


def gradients(outputs, inputs):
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
    return torch.autograd.grad(outputs, inputs, weights, allow_unused=True)


def _describe_error(error):
    """Without the names of the device and of the kernel."""
    message = str(error).partition("\n")[0]
    message = re.sub(r"openreg(:\d+)?|CPU|PrivateUse1", "cpu", message)
    message = re.sub(r"torch\.cpu\.", "torch.", message)
    message = re.sub(r'^".*" (?=not implemented for)', "", message)
    return f"{type(error).__name__}: {message}"


def _record(outcome, tree, device, leeway):
    """Records everything in `tree`, and which tensors are one tensor or share a storage."""
    first_seen = {}
    for path, leaf in leaves(tree):
        is_argument = path.startswith(("args", "kwargs"))
        if not isinstance(leaf, torch.Tensor):
            if not is_argument:
                outcome.facts[path] = repr(leaf)
            continue
        if (same := first_seen.setdefault(id(leaf), path)) != path:
            outcome.facts[path] = {"is": same}
        else:
            outcome.facts[path] = facts = {
                "shape": leaf.shape,
                "dtype": leaf.dtype,
                "layout": leaf.layout,
                "requires_grad": leaf.requires_grad,
                "on the device": is_argument or leaf.device == device,
            }
            if is_plain(leaf):
                facts["strides"] = leaf.stride()
                facts["offset"] = leaf.storage_offset()
                facts["conj, neg"] = leaf.is_conj(), leaf.is_neg()
                facts["storage"] = first_seen.setdefault(leaf.untyped_storage()._cdata, path)
        if not leeway.uninitialized and not (is_argument and is_plain(leaf)):
            value = leaf.detach().cpu()
            outcome.values[path] = value if is_plain(value) else value.to_dense()


def observe(call, device, leeway=EXACT):
    """Runs `call` on a copy of its arguments."""
    args, kwargs = copy_to((call.args, call.kwargs), device, requires_grad=call.requires_grad)
    tree = {"args": args, "kwargs": kwargs}
    # Whole storages, to catch a write between the elements, or to an argument that is only read.
    storages = {
        f"storage of {path}": (leaf, leaf.untyped_storage().nbytes() // leaf.itemsize)
        for path, leaf in leaves(tree)
        if isinstance(leaf, torch.Tensor) and is_plain(leaf) and not leaf.is_meta
    }
    outcome = Outcome()
    seed()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            tree["result"] = outcome.result = call.function(*args, **kwargs)
        except Exception as error:
            outcome.facts["error"] = _describe_error(error)
            return outcome
    outcome.facts["warned of a resize"] = any("was resized" in str(w.message) for w in caught)
    _record(outcome, tree, device, leeway)
    if not leeway.uninitialized:
        for path, (tensor, length) in storages.items():
            outcome.values[path] = whole_storage(tensor, tensor.dtype).cpu()[:length]
    return outcome


def _bits(tensor):
    flat = tensor.resolve_conj().resolve_neg().flatten()
    return flat.clone(memory_format=torch.contiguous_format).view(torch.uint8)


def _compare_values(actual, expected, leeway):
    """What differs, or `None`."""
    if actual.shape == expected.shape and torch.equal(_bits(actual), _bits(expected)):
        return None
    tolerance = 0
    if leeway.epsilons and (expected.is_floating_point() or expected.is_complex()):
        largest = expected.abs().nan_to_num(posinf=0).max().item()
        tolerance = leeway.epsilons * torch.finfo(expected.dtype).eps * largest
    try:
        torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance, equal_nan=True)
    except AssertionError as error:
        return " ".join(str(error).split())
    if leeway.epsilons or torch.equal(_bits(actual.nan_to_num()), _bits(expected.nan_to_num())):
        return None
    return "zeros of different signs"


def _first_difference(actual, expected, leeway):
    if actual.error != expected.error:
        return f"raised {actual.error}, but the CPU raised {expected.error}"
    for path in expected.facts | actual.facts:
        found, wanted = actual.facts.get(path), expected.facts.get(path)
        if found != wanted:
            if isinstance(found, dict) and isinstance(wanted, dict):
                found, wanted = (
                    dict(found.items() - wanted.items()),
                    dict(wanted.items() - found.items()),
                )
            return f"{path} has {found}, but the CPU's has {wanted}"
    for path, wanted in expected.values.items():
        if difference := _compare_values(actual.values[path], wanted, leeway):
            return f"{path}: {difference}"
    return None


def differences(call, device, leeway=EXACT, expected=None):
    """At most one for each fallback. `expected` is the CPU's outcome, if it is known already."""
    expected = expected or observe(call, CPU, leeway)
    found = []
    for mode in FALLBACKS:
        with fallback_mode(mode):
            actual = observe(call, device, leeway)
        if what := _first_difference(actual, expected, leeway):
            error = None if expected.error else actual.error
            found.append(Difference(f"{call.label} on {device}, fallback {mode}", what, error))
    return found


def device_for(index):
    """Samples take turns, so that half of them run on a device that is not the current one."""
    return torch.device("openreg", index % torch.openreg.device_count())


def assert_none(found):
    __tracebackhide__ = True
    if found:
        shown = "\n".join(str(difference) for difference in found[:6])
        raise AssertionError(f"{len(found)} differences from the CPU:\n{shown}")

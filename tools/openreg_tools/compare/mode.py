"""Sees each operator that reaches the device, and repeats it on the CPU."""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from openreg_tools.compare import operators, tolerance
from openreg_tools.compare.calls import Arguments, Snapshot, copy_to_cpu, signature_of, tensors_of
from openreg_tools.compare.operators import Outputs
from openreg_tools.compare.places import Places
from openreg_tools.compare.report import Difference, Report
from openreg_tools.compare.tolerance import Mismatch

_PLAIN = (Tensor, torch.nn.Parameter)
_JITTERED_RUNS = 2


def _on_cpu(snapshot: Snapshot, *convert: Callable[[Any], Any]) -> Outputs | None:
    """`None` if the CPU cannot run it, or draws random numbers."""
    signature, arguments = snapshot.signature, snapshot.for_the_cpu(*convert)
    # A custom operator need not say that it is random.
    state = None if signature.op.namespace == "aten" else torch.get_rng_state()
    try:
        result = operators.run_on_cpu(signature, arguments)
    except Exception:
        return None
    if state is not None and not torch.equal(state, torch.get_rng_state()):
        torch.set_rng_state(state)
        return None
    return operators.outputs_of(signature, arguments, result)


def _second_opinions(snapshot: Snapshot) -> list[Outputs]:
    """How far rounding alone can move the results."""
    jitter = functools.partial(
        tolerance.jittered,
        generator=torch.Generator().manual_seed(0),
        rounds_inside=operators.is_fused_attention(snapshot.signature.name),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        runs = [_on_cpu(snapshot, tolerance.widened)]
        runs += [_on_cpu(snapshot, jitter) for _ in range(_JITTERED_RUNS)]
    return [each for each in runs if each is not None] if runs[0] else []


def _as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    return torch.tensor(
        value, dtype=torch.float64 if isinstance(value, float) else None, device="cpu"
    )


def _overwritten_inputs(snapshot: Snapshot, outputs: Outputs) -> Iterator[Difference]:
    """An input that shares a storage with an output may change."""
    written = {
        each.untyped_storage()._cdata
        for each in tensors_of([*outputs.values()])
        if each.layout == torch.strided
    }
    for name, value in snapshot.arguments.items():
        for i, before in enumerate(tensors_of(value)):
            original = snapshot.originals[id(before)]
            if (
                original.is_cpu
                or original.layout != torch.strided
                or original.untyped_storage()._cdata in written
            ):
                continue
            after = copy_to_cpu(original)
            if not tolerance.are_identical(after, before) and (
                found := tolerance.compare(after, before, 0)
            ):
                path = name if isinstance(value, Tensor) else f"{name}[{i}]"
                yield Difference(
                    path, found._replace(text=f"is an input, but now {found.text}"), before
                )


class CompareMode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, device_type: str, rtol: float | None, report: Report) -> None:
        super().__init__()
        self._device_type, self._rtol, self._report = device_type, rtol, report
        self._places = Places()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """It is switched off, and importing it takes seconds."""
        return False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if any(each not in _PLAIN for each in types):
            return NotImplemented  # A subclass such as DTensor comes back with its plain tensors.
        self._places.note()
        kwargs = kwargs or {}
        if not operators.has_values(func):
            return func(*args, **kwargs)
        signature = signature_of(func)
        arguments = signature.bind(args, kwargs)
        if not self._is_comparable(arguments) or not operators.has_one_answer(signature, arguments):
            return func(*args, **kwargs)
        snapshot = Snapshot(signature, arguments)
        result = func(*args, **kwargs)
        self._compare(snapshot, operators.outputs_of(signature, arguments, result))
        return result

    def _is_comparable(self, arguments: Arguments) -> bool:
        tensors = list(tensors_of([*arguments.values()]))
        kinds = {each.device.type for each in tensors}
        if isinstance(device := arguments.get("device"), torch.device):
            kinds.add(device.type)
        return (
            kinds - {"cpu"} == {self._device_type}
            and not any(
                each.is_nested or each.is_quantized or each._is_zerotensor() for each in tensors
            )
            and torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is None
        )

    def _compare(self, snapshot: Snapshot, outputs: Outputs) -> None:
        op = snapshot.signature.op
        # Its copies also wait for a result that is still on its way to the host.
        overwritten = next(_overwritten_inputs(snapshot, outputs), None)
        expected = _on_cpu(snapshot)
        is_widened = expected is None
        # The CPU lacks some kernels for half precision, and for mixed precision.
        expected = _on_cpu(snapshot, tolerance.widened) if is_widened else expected
        if expected is None or any(
            each.is_nested or each.is_quantized for each in tensors_of([*outputs.values()])
        ):
            self._report.unchecked[str(op)] += 1
            return
        self._report.compared += 1
        difference = next(self._differences(snapshot, outputs, expected, is_widened), overwritten)
        if difference and not operators.writes_an_element_twice(
            snapshot.signature, snapshot.arguments
        ):
            self._report.add(snapshot, difference, self._places.current())

    def _differences(
        self, snapshot: Snapshot, outputs: Outputs, expected: Outputs, is_widened: bool
    ) -> Iterator[Difference]:
        opinions = functools.cache(lambda: _second_opinions(snapshot))
        for path, value in outputs.items():
            if path not in expected:
                continue
            actual, wanted = _as_tensor(value), _as_tensor(expected[path])
            actual = actual if actual.is_cpu else copy_to_cpu(actual)
            if tolerance.are_identical(actual, wanted):
                continue
            # Later results may be statistics, which a device keeps in a precision of its choice.
            if actual.dtype != wanted.dtype and path in ("result", "result[0]") and not is_widened:
                yield Difference(
                    path, Mismatch(f"is {actual.dtype}, but the CPU's is {wanted.dtype}"), wanted
                )
            if actual.shape == wanted.shape:
                picked = [
                    operators.selected_by(snapshot.signature, snapshot.arguments, path, each)
                    for each in (actual, wanted)
                ]
                if (
                    picked[0] is not None
                    and picked[1] is not None
                    and not tolerance.compare(picked[0], picked[1], 0)
                ):
                    continue
            found = tolerance.compare(actual, wanted, self._rtol)
            if found and tolerance.is_inexact(wanted):
                others = [_as_tensor(each[path]) for each in opinions() if path in each]
                found = tolerance.compare(
                    actual,
                    wanted,
                    self._rtol,
                    [each for each in others if each.shape == wanted.shape],
                )
            if found:
                yield Difference(
                    path,
                    found,
                    wanted.to(actual.dtype) if isinstance(value, Tensor) else expected[path],
                )

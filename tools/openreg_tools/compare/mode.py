"""Sees each operator that reaches the device, and repeats it on the CPU."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from openreg_tools.compare.places import Places
from openreg_tools.compare.report import Difference, Report
from openreg_tools.reference import operators, tolerance
from openreg_tools.reference.calls import Snapshot, copy_to_cpu, signature_of, tensors_of
from openreg_tools.reference.operators import Outputs
from openreg_tools.reference.tolerance import Mismatch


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


def _rerun_on_cpu(snapshot: Snapshot) -> list[Outputs]:
    runs = tolerance.rerun_on_cpu(
        functools.partial(_on_cpu, snapshot),
        rounds_inside=operators.is_fused_attention(snapshot.signature.name),
    )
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


def _has_own_dispatch(kind: Any) -> bool:
    return kind.__torch_dispatch__ is not Tensor.__torch_dispatch__


class CompareMode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, device_type: str, rtol: float | None, report: Report) -> None:
        super().__init__()
        self._device_type, self._rtol, self._report = device_type, rtol, report
        self._places = Places()
        self._calls = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """It is switched off, and importing it takes seconds."""
        return False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        self._calls += 1
        if subclasses := [each for each in types if _has_own_dispatch(each)]:
            return self._through_subclass(subclasses[0], func, types, args, kwargs)
        self._places.note()
        with torch._C.DisableTorchFunctionSubclass():  # A lazy parameter refuses to be looked at.
            snapshot = self._snapshot(func, args, kwargs)
        result = func(*args, **kwargs)
        if snapshot is not None:
            with torch._C.DisableTorchFunctionSubclass():
                signature = snapshot.signature
                arguments = signature.bind(args, kwargs)
                self._compare(snapshot, operators.outputs_of(signature, arguments, result))
        return result

    def _through_subclass(
        self, subclass: Any, func: Any, types: Any, args: tuple[Any, ...], kwargs: Any
    ) -> Any:
        """A subclass comes back with its plain tensors, unless it turns all dispatch off."""
        if hasattr(subclass, "__tensor_flatten__"):  # Such as DTensor.
            return NotImplemented
        before = self._calls
        with self:
            result = subclass.__torch_dispatch__(func, types, args, kwargs)
        is_unseen = self._calls == before and result is not NotImplemented
        if (
            is_unseen
            and operators.has_values(func)
            and self._is_on_device([*args, *kwargs.values()])
        ):
            self._report.note_unchecked(str(func))
        return result

    def _snapshot(self, func: Any, args: tuple[Any, ...], kwargs: Any) -> Snapshot | None:
        """`None` if the call is not to be compared."""
        if isinstance(func, torch._ops.HigherOrderOperator) and self._is_on_device(
            [*args, *kwargs.values()]
        ):
            self._report.note_unchecked(str(func))  # The operators inside it are hidden.
        if not operators.has_values(func):
            return None
        signature = signature_of(func)
        arguments = signature.bind(args, kwargs)
        values = [*arguments.values()]
        if not self._is_on_device(values) or not operators.has_one_answer(signature, arguments):
            return None
        tensors = list(tensors_of(values))
        if any(each._is_zerotensor() for each in tensors):
            return None
        if any(each.is_nested or each.is_quantized for each in tensors):
            self._report.note_unchecked(str(func))
            return None
        return Snapshot(signature, arguments)

    def _is_on_device(self, values: Any) -> bool:
        kinds = {each.device.type for each in tensors_of(values)}
        kinds.update(each.type for each in values if isinstance(each, torch.device))
        is_fake = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None
        return kinds - {"cpu"} == {self._device_type} and not is_fake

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
            self._report.note_unchecked(str(op))
            return
        self._report.note_compared()
        difference = next(self._differences(snapshot, outputs, expected, is_widened), overwritten)
        if difference and not operators.writes_an_element_twice(
            snapshot.signature, snapshot.arguments
        ):
            self._report.add(snapshot, difference, self._places.current())

    def _differences(
        self, snapshot: Snapshot, outputs: Outputs, expected: Outputs, is_widened: bool
    ) -> Iterator[Difference]:
        reruns = functools.cache(lambda: _rerun_on_cpu(snapshot))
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
                others = [_as_tensor(each[path]) for each in reruns() if path in each]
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

"""Leaves each tensor of a sample behind in turn, on the CPU and on another device.

The call must be refused, unless `allowed_mixing.py` says why CUDA takes it. First it must work with
every tensor in place, or a refusal would mean nothing.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from openreg_tools.check.arguments import CPU, Placed, map_tensors, tensors_in
from openreg_tools.check.comparison import (
    Call,
    Comparison,
    Difference,
    Harness,
    Outcome,
    assert_agrees,
    is_about_placement,
    observe,
)
from openreg_tools.check.databases import expectations, forms
from openreg_tools.check.databases.allowed_mixing import (
    ALLOWANCES,
    CORE_REFUSALS,
    MISMATCH,
    Allowance,
    Misplaced,
)
from openreg_tools.check.databases.sources import cpu_dtypes, foreach_op_db, samples_of


def all_samples(op: Any) -> list[Any]:
    options: dict[str, Any] = {"num_input_tensors": [2]} if op in foreach_op_db else {}
    return samples_of(op, cpu_dtypes(op)[0], **options)


def one_sample_of_each_kind(op: Any) -> list[Any]:
    def kind_of(sample: Any) -> object:
        """All that the rules depend on."""
        tensors = tensors_in((sample.input, sample.args, sample.kwargs))
        return tuple((tensor.dim() == 0, tensor.numel() == 0) for tensor in tensors)

    return list({kind_of(sample): sample for sample in all_samples(op)}.values())


def _valid_calls(op: Any, samples: Iterable[Any]) -> Iterator[tuple[str, Call, Outcome]]:
    """Yields the name of the form, the call and the CPU's outcome."""
    for index, sample in enumerate(samples):
        call = expectations.pin_host_arguments(op, forms.functional(op, sample, index))
        plain = observe(call, CPU)
        if plain.error:
            continue
        yield "functional", call, plain
        others = dict(forms.input_forms(op, call))
        if op not in foreach_op_db:
            others.update(forms.out_forms(op, call, plain.result, index))
        for name in ("in place", "out"):
            if name in others and not (outcome := observe(others[name], CPU)).error:
                yield name, others[name], outcome


def _leave_behind(call: Call, tensor: torch.Tensor, device: torch.device) -> Call:
    args, kwargs = map_tensors(
        lambda each: Placed(each, device) if each is tensor else each, (call.args, call.kwargs)
    )
    return dataclasses.replace(call, args=args, kwargs=kwargs)


def _misplacements(
    form: str, call: Call, elsewhere: list[torch.device]
) -> Iterator[tuple[Misplaced, Call]]:
    """Yields each way to leave one tensor on one of the devices `elsewhere`, and that call."""
    arguments: list[tuple[int | str, Any]] = [*enumerate(call.args), *call.kwargs.items()]
    tensors = {tensor: argument for argument, value in arguments for tensor in tensors_in(value)}
    if len(tensors) < 2:
        return
    empty_call = any(tensor.numel() == 0 for tensor in tensors)
    for tensor, argument in tensors.items():
        among_scalars = all(each.dim() == 0 for each in tensors if each is not tensor)
        for device in elsewhere:
            on_cpu, scalar = device == CPU, tensor.dim() == 0
            misplaced = Misplaced(form, argument, on_cpu, scalar, among_scalars, empty_call)
            yield misplaced, _leave_behind(call, tensor, device)


def _is_refusal(harness: Harness, error: str) -> bool:
    if MISMATCH in error or CORE_REFUSALS.search(error):
        return True
    return not harness.exact and is_about_placement(error, harness.device_for(0))


def _elsewhere(outcome: Outcome) -> set[str]:
    tensors = {path: each for path, each in outcome.metadata.items() if isinstance(each, dict)}
    return {path for path, metadata in tensors.items() if not metadata.get("on the device", True)}


def _fault_without_mixing(actual: Outcome, expected: Outcome) -> str | None:
    """What is amiss with a call whose tensors were all on one device that is not current."""
    if actual.error:
        return f"raised {actual.error}"
    paths = _elsewhere(actual) - _elsewhere(expected)
    return f"left {min(paths)} on another device" if paths else None


def _same_results(actual: Outcome, expected: Outcome) -> bool:
    return all(
        torch.allclose(actual.values[path], value, equal_nan=True)
        for path, value in expected.values.items()
        if path.startswith("result")
    )


def sweep(harness: Harness, op: Any, samples: Iterable[Any]) -> set[Allowance]:
    """Misplaces every tensor in turn, and returns the allowances that were needed."""
    device, other = harness.device_for(0), harness.device_for(1)
    elsewhere = [CPU] if other == device else [CPU, other]
    allowances = [allowance for allowance in ALLOWANCES if allowance.names(op)]
    needed: set[Allowance] = set()
    found = Comparison()
    for form, call, expected in _valid_calls(op, samples):
        found.calls += 1
        if what := _fault_without_mixing(unmixed := observe(call, other), expected):
            text = f"{call.label}, with every tensor on {other}: {what}"
            found.differences.append(Difference(text, unmixed.not_implemented))
            continue
        for misplaced, mixed in _misplacements(form, call, elsewhere):
            actual = observe(mixed, device)
            covering = [allowance for allowance in allowances if allowance.covers(misplaced)]
            what = None
            if actual.error is None:
                needed.update(covering)
                if not covering:
                    what = "was accepted"
                elif harness.exact and not _same_results(actual, expected):
                    what = "gave other values than the CPU"
            elif any(each.always for each in covering) or not _is_refusal(harness, actual.error):
                what = f"raised {actual.error}"
            if what:
                text = f"{call.label}, with {misplaced}: {what}"
                found.differences.append(Difference(text, actual.not_implemented))
    assert_agrees(found)
    return needed

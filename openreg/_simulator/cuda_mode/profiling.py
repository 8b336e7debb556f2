"""`ProfilerActivity.CUDA` and `use_device="cuda"` get openreg's activity, under CUDA's name."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._C._autograd import DeviceType
from torch.autograd import profiler_util
from torch.profiler import ProfilerActivity

from openreg._simulator.cuda_mode.patches import Patches


def _renamed(activity: Any) -> Any:
    if isinstance(activity, dict):  # An activity with a filter.
        return {_renamed(key): value for key, value in activity.items()}
    return ProfilerActivity.PrivateUse1 if activity == ProfilerActivity.CUDA else activity


def _rename_activities(options: dict[str, Any]) -> None:
    if options.get("activities"):
        renamed = list(map(_renamed, options["activities"]))
        options["activities"] = [
            each for at, each in enumerate(renamed) if each not in renamed[:at]
        ]


def _rename_device(options: dict[str, Any]) -> None:
    if options.pop("use_cuda", False) or options.get("use_device") == "cuda":
        options.update(use_device="openreg", use_kineto=True)


def _change_options(patches: Patches, owner: Any, change: Callable[[dict[str, Any]], None]) -> None:
    original = owner.__init__

    @functools.wraps(original)
    def initialize(*args: Any, **options: Any) -> None:
        change(options)
        original(*args, **options)

    patches.set(owner, "__init__", initialize)


def _report_cuda(options: dict[str, Any]) -> None:
    """Of an event or a list of them. It decides the columns' names."""
    if options.get("use_device") == "openreg":
        options["use_device"] = "cuda"
    if options.get("device_type") == DeviceType.PrivateUse1:
        options["device_type"] = DeviceType.CUDA


def install(patches: Patches) -> None:
    for kind in (profiler_util.FunctionEvent, profiler_util.EventList):
        _change_options(patches, kind, _report_cuda)
    _change_options(patches, torch.profiler.profile, _rename_activities)
    _change_options(patches, torch.autograd.profiler.profile, _rename_device)

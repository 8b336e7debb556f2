"""Saving, loading and duplicating tensors."""

import copy
import io
import pickle
import tempfile
from collections.abc import Callable
from typing import Any

import torch

from openreg_tools.check.registry import check
from openreg_tools.check.testing import dtype_named, equal, last_device, raises


def save_and_load(value: Any, *, zipfile: bool = True, **options: Any) -> Any:
    file = io.BytesIO()
    torch.save(value, file, _use_new_zipfile_serialization=zipfile)
    file.seek(0)
    return torch.load(file, **options)


DUPLICATES: dict[str, Callable[[Any], Any]] = {
    "deepcopy": copy.deepcopy,
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
    "save": save_and_load,
    "legacy-save": lambda value: save_and_load(value, zipfile=False, weights_only=False),
}


@check(DUPLICATES, ["float32", "bfloat16", "complex64", "bool"])
def device_values_and_strides_survive(device: torch.device, way: str, dtype: str) -> None:
    original = torch.arange(12).view(3, 4).to(last_device(device), dtype_named(dtype)).T[1:]
    result = DUPLICATES[way](original)
    assert result.data_ptr() != original.data_ptr()
    equal((result.device, result.stride()), (original.device, original.stride()))
    equal(result, original)


# Plain pickle gives each tensor a storage of its own, on every device.
@check(["deepcopy", "save", "legacy-save"])
def shared_storage_survives(device: torch.device, way: str) -> None:
    original = torch.zeros(4).to(device)
    base, view = DUPLICATES[way]([original, original[2:]])
    view.copy_(torch.ones(2))
    equal(base, [0, 0, 1, 1])
    equal(original, [0, 0, 0, 0])


@check(["to-cpu", "by-table", "by-function", "to-type", "to-device"])
def map_location_chooses_the_device(device: torch.device, name: str) -> None:
    last, cpu = last_device(device), torch.device("cpu")
    saved_on, map_location, expected = {
        "to-cpu": (last, "cpu", cpu),
        "by-table": (last, {str(last): str(device)}, device),
        "by-function": (device, lambda storage, _: storage, cpu),
        "to-type": (cpu, device.type, device),
        "to-device": (cpu, last, last),
    }[name]
    result = save_and_load(torch.arange(3).to(saved_on), map_location=map_location)
    equal(result.device, expected)
    equal(result, [0, 1, 2])


@check()
def loading_onto_a_missing_device_names_it(device: torch.device) -> None:
    count = torch.accelerator.device_count()
    with raises(RuntimeError, rf"device {count + 3} but .*device_count\(\) is {count}"):
        save_and_load(torch.ones(1), map_location=f"{device.type}:{count + 3}")


@check()
def an_empty_tensor_keeps_its_device(device: torch.device) -> None:
    result = save_and_load(torch.empty(1, 0, 3, device=last_device(device)))
    equal((result.shape, result.device), ((1, 0, 3), last_device(device)))


@check()
def a_checkpoint_can_be_memory_mapped(device: torch.device) -> None:
    state = torch.nn.Linear(3, 2).to(device).state_dict()
    with tempfile.TemporaryDirectory() as folder:
        torch.save(state, f"{folder}/model.pt")
        loaded = torch.load(f"{folder}/model.pt", mmap=True)
    for name, tensor in state.items():
        equal(loaded[name].device, device)
        equal(loaded[name], tensor)

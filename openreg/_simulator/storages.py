"""Telling which device memory some values use, without keeping it alive."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef


def device_storages(values: Iterable[Any]) -> set[StorageWeakRef]:
    return {
        StorageWeakRef(each.untyped_storage())
        for each in values
        if isinstance(each, torch.Tensor) and not each.is_cpu and each.layout == torch.strided
    }

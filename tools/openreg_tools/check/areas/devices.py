"""The device module, the current device, and where tensors go."""

from concurrent.futures import ThreadPoolExecutor

import torch

from openreg_tools.check.registry import check
from openreg_tools.check.testing import equal, last_device, raises, second_device


@check()
def it_is_torchs_accelerator(device: torch.device) -> None:
    module = torch.get_device_module(device.type)
    assert module.is_available()
    assert torch.get_device_module() is module
    equal(torch.accelerator.current_accelerator(check_available=True), torch.device(device.type))
    equal(module.device_count(), torch.accelerator.device_count())
    equal(module.current_device(), torch.accelerator.current_device_index())


@check(["index", "string", "device"])
def new_tensors_go_to_the_current_device(device: torch.device, spelling: str) -> None:
    last, module = last_device(device), torch.get_device_module(device)
    spellings: dict[str, int | str | torch.device] = {
        "index": last.index,
        "string": str(last),
        "device": last,
    }
    for set_device in (module.set_device, torch.accelerator.set_device_index):
        with torch.accelerator.device_index(0):
            set_device(spellings[spelling])
            equal(module.current_device(), last.index)
            equal(torch.accelerator.current_device_index(), last.index)
            equal(torch.empty(1, device=device.type).device, last)
        equal(module.current_device(), 0)


@check()
def a_device_context_nests_and_survives_an_exception(device: torch.device) -> None:
    second_device(device)
    with raises(KeyError), torch.accelerator.device_index(1):
        with torch.accelerator.device_index(0):
            equal(torch.accelerator.current_device_index(), 0)
        equal(torch.accelerator.current_device_index(), 1)
        raise KeyError
    equal(torch.accelerator.current_device_index(), 0)


@check()
def the_current_device_belongs_to_a_thread(device: torch.device) -> None:
    second_device(device)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(torch.accelerator.set_device_index, 1).result()
        equal(torch.accelerator.current_device_index(), 0)
        equal(pool.submit(torch.accelerator.current_device_index).result(), 1)


@check()
def a_tensor_goes_to_the_device_that_is_named(device: torch.device) -> None:
    other = second_device(device)
    equal(torch.empty(2, device=other).device, other)
    equal(torch.empty_strided((2,), (1,), device=other).device, other)
    equal(torch.accelerator.current_device_index(), 0)


@check(["empty", "set_device_index"])
def an_index_past_the_count_is_refused(device: torch.device, use: str) -> None:
    index = torch.accelerator.device_count()
    with raises((RuntimeError, ValueError, IndexError)):
        if use == "empty":
            torch.empty(1, device=f"{device.type}:{index}")
        else:
            torch.accelerator.set_device_index(index)
    equal(torch.accelerator.current_device_index(), 0)

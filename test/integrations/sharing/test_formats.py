"""DLPack and safetensors."""

import numpy
import pytest
import torch
from torch.testing import assert_close
from torch.utils.dlpack import DLDeviceType, to_dlpack


@pytest.mark.parametrize("export", [lambda x: x, to_dlpack], ids=["protocol", "capsule"])
def test_dlpack_shares_memory_and_keeps_it_alive(export):
    x = torch.arange(12.0, device="openreg:1").view(3, 4).t()[1:]
    y = torch.from_dlpack(export(x))
    assert (y.device, y.data_ptr(), y.stride()) == (x.device, x.data_ptr(), x.stride())
    y.neg_()
    expected = -torch.arange(12.0).view(3, 4).t()[1:]
    assert_close(x.cpu(), expected)
    del x
    torch.zeros(12, device="openreg:1")
    assert_close(y.cpu(), expected)


def test_dlpack_names_the_device_and_copies_on_request():
    x = torch.ones(2, device="openreg:1")
    assert x.__dlpack_device__() == (DLDeviceType.kDLExtDev, 1)
    assert x.cpu().__dlpack_device__() == (DLDeviceType.kDLCPU, 0)
    assert torch.from_dlpack(x, copy=True).data_ptr() != x.data_ptr()
    assert_close(torch.from_dlpack(x, device="cpu"), torch.ones(2))
    assert_close(torch.from_dlpack(torch.ones(2), device="openreg:1"), x)
    assert torch.from_dlpack(x[:0]).device == x.device


def test_a_host_consumer_gets_an_error():
    with pytest.raises((BufferError, RuntimeError), match=r"[Uu]nsupported device"):
        numpy.from_dlpack(torch.ones(2, device="openreg"))


def test_safetensors_saves_and_loads(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    tensors = {"weight": torch.randn(3, 4).bfloat16(), "steps": torch.tensor(7)}
    on_device = {name: tensor.to("openreg:1") for name, tensor in tensors.items()}
    path = tmp_path / "model.safetensors"
    safetensors.save_file(on_device, path)
    assert_close(safetensors.load_file(path), tensors)
    assert_close(safetensors.load(safetensors.save(on_device)), tensors)
    assert_close(safetensors.load_file(path, device="openreg:1"), on_device)
    with pytest.importorskip("safetensors").safe_open(path, "pt", device=1) as file:
        assert_close(file.get_tensor("weight"), on_device["weight"])

"""The profiler, snapshots and sharing, under CUDA's names."""

import gc
import pickle

import pytest
import torch
from torch.cuda import _memory_viz
from torch.profiler import ProfilerActivity, profile
from torch.testing import assert_close
from torch.utils.dlpack import DLDeviceType

import openreg


@pytest.fixture
def empty_history():
    gc.collect()  # Or the frees of another test's garbage could enter the history.
    torch.openreg.empty_cache()
    yield
    torch.openreg.memory._record_memory_history(None)


@pytest.mark.needs("profiler")
@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
def test_cuda_mode_profiles_the_device_as_cuda():
    with openreg.as_cuda():
        x = torch.ones(4, 4, device="cuda")
        with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as new:
            x @ x
        with torch.autograd.profiler.profile(use_device="cuda") as old:
            x @ x
        for profiler in (new, old):
            (row,) = (row for row in profiler.key_averages() if row.key == "aten::mm")
            assert row.device_time_total > 0
            assert "aten::mm" in profiler.key_averages().table(sort_by="cuda_time_total")


@pytest.mark.needs("memory_history")
def test_torchs_own_readers_take_a_dumped_snapshot(empty_history, tmp_path):
    with openreg.as_cuda():
        torch.cuda.memory._record_memory_history(stacks="python")
        x = torch.ones(3 << 20, device="cuda").cos()
        torch.cuda.memory._dump_snapshot(tmp_path / "snapshot.pickle")
    snapshot = pickle.loads((tmp_path / "snapshot.pickle").read_bytes())
    assert f"cudaMalloc({x.data_ptr()}, 12.0MiB)" in _memory_viz.trace(snapshot)
    assert "total_allocated" in _memory_viz.segsum(snapshot)
    assert x.data_ptr() in {entry["addr"] for entry in snapshot["device_traces"][0]}


@pytest.mark.needs("sharing")
def test_cuda_mode_shares_too(share):
    with openreg.as_cuda():
        x = torch.nn.Parameter(torch.zeros(2, device="cuda:1"))
        y = share(x)
        y.detach().add_(1)
        assert (y.device, y.requires_grad, x.tolist()) == (x.device, True, [1, 1])


@pytest.mark.needs("sharing")
def test_dlpack_does_not_pass_for_a_gpus_in_cuda_mode():
    with openreg.as_cuda():
        x = torch.ones(2, device="cuda")
        assert x.__dlpack_device__() == (DLDeviceType.kDLExtDev, 0)
        assert torch.from_dlpack(x).data_ptr() == x.data_ptr()


@pytest.mark.needs("sharing")
def test_safetensors_loads_to_a_cuda_device(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    tensors = {"weight": torch.randn(3, 4).bfloat16(), "steps": torch.tensor(7)}
    on_device = {name: tensor.to("openreg:1") for name, tensor in tensors.items()}
    path = tmp_path / "model.safetensors"
    safetensors.save_file(on_device, path)
    with openreg.as_cuda():
        assert_close(safetensors.load_file(path, device="cuda:1"), on_device)

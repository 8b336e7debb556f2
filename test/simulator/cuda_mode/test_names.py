"""Texts, properties and readings that say what CUDA's do."""

import pytest
import torch
import torch.cuda.comm
from torch.autograd import DeviceType
from torch.utils import collect_env

import openreg

pytestmark = pytest.mark.usefixtures("cuda_mode")


def test_running_out_of_memory_reads_as_libraries_expect():
    with pytest.raises(torch.OutOfMemoryError, match=r"^CUDA out of memory\. Tried.* GPU 0 has"):
        torch.empty(2**50, device="cuda")
    assert torch.ones(1, device="cuda").item() == 1


def test_a_mix_of_devices_names_cuda():
    with pytest.raises(RuntimeError, match="two devices, cuda:0 and cpu"):
        torch.ones(2, device="cuda") + torch.ones(2)


@pytest.mark.needs("sanitizer")
def test_the_sanitizers_advice_can_be_pasted():
    with openreg.sanitize():
        x = torch.ones(2, device="cuda")
        with (
            pytest.raises(openreg.HazardError, match=r"(?s)cuda:0.*torch\.cuda\.default_stream"),
            torch.cuda.stream(torch.cuda.Stream()),
        ):
            x.add_(1)
        torch.cuda.synchronize()


@pytest.mark.needs("profiler")
def test_the_profiler_reports_cuda():
    x = torch.ones(64, 64, device="cuda")
    with torch.profiler.profile(activities=list(torch.profiler.supported_activities())) as run:
        (x @ x).cpu()
    assert any(event.device_type == DeviceType.CUDA for event in run.events())
    assert "Self CUDA" in run.key_averages().table(sort_by="self_cuda_time_total")


@pytest.mark.skipif(not hasattr(torch._C, "_CudaDeviceProperties"), reason="a CPU build of torch")
def test_properties_have_all_of_cudas_fields():
    fields = {name for name in vars(torch._C._CudaDeviceProperties) if name[0] != "_"}
    assert fields <= vars(torch.cuda.get_device_properties(0)).keys()


def test_the_sensors_and_the_outside_profiler_answer():
    assert 0 <= torch.cuda.utilization() <= 100
    before = torch.cuda.device_memory_used()
    x = torch.empty(2**26 + torch.cuda.memory_reserved(), dtype=torch.uint8, device="cuda")
    assert torch.cuda.device_memory_used() >= before + x.numel()
    with torch.cuda.profiler.profile():
        assert "GPU 1: openreg simulator (simulated" in collect_env.get_gpu_info(None)


def test_pynvml_reports_the_simulated_devices(run_as_cuda):
    code = """
        import pynvml
        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByIndex(pynvml.nvmlDeviceGetCount() - 1)
        x = torch.ones(1, device="cuda:1")
        assert pynvml.nvmlDeviceGetName(handle) == "Tesla T4"
        assert pynvml.nvmlDeviceGetMemoryInfo(handle).used == torch.cuda.memory_reserved(1) > 0
        with pytest.raises(pynvml.NVMLError):
            pynvml.nvmlDeviceGetFanSpeed(handle)
    """
    run_as_cuda(code, env={"OPENREG_GPU": "t4"})


def test_a_cuda_type_can_be_the_default(run_as_cuda):
    run_as_cuda("""
        with pytest.warns(UserWarning, match="deprecated"):
            torch.set_default_tensor_type("torch.cuda.DoubleTensor")
        assert torch.ones(1).type() == "torch.cuda.DoubleTensor"
        for made in (torch.Tensor(), torch.Tensor(2, 3), torch.Tensor([1, 2])):
            assert made.type() == "torch.cuda.DoubleTensor"
        assert torch.nn.Parameter(torch.Tensor(2)).is_cuda
        torch.set_default_tensor_type(torch.FloatTensor)
        assert torch.ones(1).type() == torch.Tensor(2).type() == "torch.FloatTensor"
        torch.set_default_device("cuda")
        torch.set_default_tensor_type(torch.DoubleTensor)
        assert torch.ones(1).type() == "torch.cuda.DoubleTensor"
    """)


def test_no_call_into_cudas_bindings_crashes(run_as_cuda):
    run_as_cuda("""
        import contextlib
        for name in [name for name in vars(torch._C) if name.startswith("_cuda_")]:
            for arguments in [(), (0,), (0, 0), (0, (0, 1)), (0, 0, 0)]:
                with contextlib.suppress(RuntimeError, TypeError, ValueError):
                    getattr(torch._C, name)(*arguments)
        side = torch.cuda.Stream()
        torch._C._cuda_setStream(side.stream_id, side.device_index, side.device_type)
        assert torch.cuda.current_stream().cuda_stream == side.cuda_stream != 0
    """)


@pytest.mark.needs("sharing")
def test_dlpack_knows_that_cuda_is_where_the_tensor_is():
    x = torch.ones(2, device="cuda")
    assert torch.from_dlpack(x, device="cuda:0", copy=False).data_ptr() == x.data_ptr()


def test_comm_fills_given_tensors():
    x = torch.arange(4.0)
    parts = [torch.empty(size, device=device) for device, size in enumerate((1, 3))]
    torch.cuda.comm.scatter(x, out=parts)
    assert torch.equal(torch.cuda.comm.gather(parts, out=torch.empty(4)), x)
    assert torch.cuda.comm.broadcast(x[1:], out=parts[1:])[0].tolist() == [1, 2, 3]
    with pytest.raises(RuntimeError, match="output tensors to be CUDA tensors"):
        torch.cuda.comm.broadcast(x, out=[x])


def test_whatever_names_no_device_stands_for_the_current_one():
    assert torch.cuda.get_device_capability((0, 1, 2)) == torch.cuda.get_device_capability()


def test_the_cache_of_fft_plans_can_be_limited_and_cleared():
    cache = torch.backends.cuda.cufft_plan_cache
    assert cache.max_size == 4096
    cache.max_size = 0
    cache.clear()
    assert (cache.size, cache.max_size, cache[1].max_size) == (0, 0, 4096)
    with pytest.raises(RuntimeError, match="non-negative"):
        cache.max_size = -1

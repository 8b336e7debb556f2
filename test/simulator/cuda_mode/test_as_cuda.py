import concurrent.futures
import copy
import ctypes
import io
import pickle
import zipfile

import pytest
import torch
from torch import nn, tensor
from torch.utils.checkpoint import checkpoint

import openreg
from openreg._build import PARTS

CUDA0, CUDA1 = torch.device("cuda:0"), torch.device("cuda:1")


@pytest.fixture(autouse=True, scope="module")
def cuda_mode():
    with openreg.as_cuda():
        yield


def is_on(x, device):
    return x.device == device and torch._C._dispatch_keys(x).has(torch._C.DispatchKey.PrivateUse1)


WAYS = {
    "factory": lambda d: torch.ones(2, device=d),
    "random factory": lambda d: torch.randint(1, 2, (2,), device=d),
    "like": lambda d: torch.ones_like(torch.zeros(2), device=d),
    "new_ones": lambda d: torch.zeros(1).new_ones(2, device=d),
    "new_tensor": lambda d: torch.zeros(1).new_tensor([1, 1], device=d),
    "tensor, imported earlier": lambda d: tensor([1, 1], device=d),
    "as_tensor": lambda d: torch.as_tensor([1, 1], device=d),
    "asarray": lambda d: torch.asarray(torch.ones(2), device=d),
    "to": lambda d: torch.ones(2).to(d),
    "to, with a dtype": lambda d: torch.ones(2).to(device=d, dtype=torch.half),
    "cuda": lambda d: torch.ones(2).cuda(d),
    "torch.ops": lambda d: torch.ops.aten.ones([2], device=torch.device(d)),
    "sparse": lambda d: torch.sparse_coo_tensor(
        [[0, 1]], [1, 1], device=d, check_invariants=True
    ).to_dense(),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("device", "expected"), [("cuda", CUDA0), ("cuda:1", CUDA1), (1, CUDA1), (CUDA1, CUDA1)]
)
def test_every_way_to_name_the_device(way, device, expected):
    x = WAYS[way](device)
    assert is_on(x, expected)
    assert x.tolist() == [1, 1]


def test_a_tensor_says_cuda():
    x = torch.ones(1).cuda()
    assert x.is_cuda and not x.cpu().is_cuda
    assert x.device == torch.device(0) == x.untyped_storage().device == CUDA0
    assert repr(x) == "tensor([1.], device='cuda:0')"
    assert x.to("cuda") is x and x.to(x.device) is x and x.cuda() is x
    assert is_on(x.new([1], device=x.device), CUDA0)
    assert torch.accelerator.current_accelerator() == torch.device("cuda")
    assert torch.get_device_module() is torch.cuda


def test_legacy_tensor_types():
    x = torch.cuda.LongTensor([1, 2])
    assert is_on(x, CUDA0) and x.type() == "torch.cuda.LongTensor"
    assert isinstance(x, torch.cuda.LongTensor) and not isinstance(x.cpu(), torch.cuda.LongTensor)
    for name in (x.type(), torch.cuda.LongTensor):
        torch.testing.assert_close(torch.tensor([1.0, 2.0]).type(name), x)
    assert x.type(torch.FloatTensor).type() == "torch.FloatTensor"


def test_a_legacy_type_takes_what_cudas_does():
    x = torch.ones(2, device="cuda:1")
    torch.cuda.FloatTensor(x).zero_()
    assert x.tolist() == [0, 0]
    made = torch.cuda.HalfTensor(2, 3, device=1)
    assert is_on(made, CUDA1) and (made.shape, made.dtype) == ((2, 3), torch.half)
    for other in (x.cpu(), x.long()):
        with pytest.raises(TypeError, match="expected"):
            torch.cuda.FloatTensor(other)


def test_a_tensor_converts_to_any_type_that_one_reports():
    x = torch.ones(2, device="cuda:1")
    for source, wanted in [(x, x.cfloat()), (x.to_sparse(), x.double().to_sparse())]:
        torch.testing.assert_close(source.type(wanted.type()), wanted)
    with pytest.raises(ValueError, match="invalid type"):
        x.type("torch.cuda.Nonsense")


def test_the_default_device():
    with torch.device("cuda:1"):
        assert is_on(torch.tensor(1), CUDA1) and is_on(torch.asarray([1]), CUDA1)
        assert is_on(nn.Linear(1, 1).weight, CUDA1)
        assert torch.get_default_device() == CUDA1


def test_devices_are_still_checked():
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        torch.ones(2).cuda() + torch.ones(2)
    with pytest.raises(RuntimeError, match="9"):
        torch.ones(2, device="cuda:9")


def test_it_holds_in_threads_and_backward_hooks():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert is_on(pool.submit(torch.ones, 1, device="cuda").result(), CUDA0)
    x = torch.ones(1, device="cuda", requires_grad=True)
    x.register_hook(lambda grad: grad + torch.tensor([grad.is_cuda], device="cuda"))
    x.sum().backward()
    assert x.grad.item() == 2


def test_gradients_cross_back_to_the_cpu():
    x = torch.ones(2, requires_grad=True)
    x.cuda().to("cuda:1", torch.double).sum().backward()
    torch.testing.assert_close(x.grad, torch.ones(2))


def test_torchscript():
    unit = torch.jit.CompilationUnit("def f(x):\n  return x + torch.ones(1, device='cuda')\n")
    assert is_on(unit.f(torch.ones(1).cuda()), CUDA0)


def test_a_wrapper_subclass_has_the_device_of_what_it_wraps():
    x = torch.ones(1).cuda()

    class Wrapper(torch.Tensor):
        __torch_dispatch__ = classmethod(lambda *args: NotImplemented)

    assert is_on(torch.Tensor._make_wrapper_subclass(Wrapper, x.shape, device=x.device), CUDA0)


def test_the_current_device():
    assert torch.cuda.is_available()
    assert torch.cuda.device_count() == torch.openreg.device_count()
    with torch.cuda.device("cuda:1"):
        x = torch.ones(1).cuda()
    assert is_on(x, CUDA1) and torch.cuda.current_device() == 0
    with torch.cuda.device_of(x):
        assert torch.cuda.current_device() == 1
    properties = torch.cuda.get_device_properties(x.device)
    assert torch.cuda.get_device_capability() == (properties.major, properties.minor) == (8, 0)
    assert not torch.cuda.is_current_stream_capturing()


def test_streams_and_events():
    stream = torch.cuda.Stream("cuda:1")
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with torch.cuda.stream(stream), torch.cuda.nvtx.range("step"):
        start.record()
        torch.ones(1, device="cuda").record_stream(torch.cuda.current_stream())
        end.record()
        assert torch.cuda.current_stream() == stream
    torch.cuda.synchronize(stream.device)
    assert start.elapsed_time(end) >= 0
    assert stream.device == end.device == torch.Stream("cuda:1").device == CUDA1


@pytest.mark.needs("memory_history")
def test_memory():
    before = torch.cuda.memory_allocated("cuda")
    x = torch.empty(1024, dtype=torch.uint8, device="cuda")
    assert torch.cuda.memory.memory_allocated(x.device) == before + 1024
    with pytest.raises(torch.cuda.OutOfMemoryError):
        torch.empty(torch.cuda.mem_get_info()[1] + 1, dtype=torch.uint8, device="cuda")
    assert torch.ones(1).pin_memory().is_pinned()
    assert "Allocated memory" in torch.cuda.memory_summary()


def test_random_numbers():
    generator = torch.Generator("cuda").manual_seed(1)
    assert generator.device.type == "cuda" and isinstance(generator, torch.Generator)
    expected = torch.rand(3, device="cuda", generator=generator)
    torch.cuda.manual_seed(1)
    with torch.random.fork_rng(devices=[0]):
        torch.rand(3, device="cuda")
    torch.testing.assert_close(torch.rand(3, device="cuda"), expected)
    assert torch.cuda.default_generators[0].initial_seed() == 1


def test_checkpointing_replays_dropout():
    x = torch.ones(64, device="cuda", requires_grad=True)
    y = checkpoint(nn.functional.dropout, x, use_reentrant=False)
    y.sum().backward()
    torch.testing.assert_close(x.grad, y)


@pytest.mark.needs("autocast")
def test_mixed_precision():
    model = nn.Linear(2, 2).cuda()
    optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler("cuda", 2.0)
    before = model.weight.clone()
    with torch.autocast("cuda"):
        assert torch.is_autocast_enabled() and torch.is_autocast_enabled("cuda")
        y = model(torch.ones(1, 2).cuda())
        with torch.autocast("cuda", torch.bfloat16):
            assert (y @ y.T).dtype == torch.bfloat16
    assert y.dtype == torch.half and scaler.is_enabled() and not torch.is_autocast_enabled()
    scaler.scale(y.float().sum()).backward()
    scaler.step(optimizer)
    scaler.update()
    assert not model.weight.equal(before)


@pytest.mark.needs("composed")
def test_recurrent_layers_do_without_cudnn():
    model, x = nn.LSTM(2, 3), torch.randn(4, 1, 2)
    expected = model(x)[0]
    torch.testing.assert_close(model.cuda()(x.cuda())[0].cpu(), expected)


def test_data_parallel():
    model, x = nn.Linear(2, 3), torch.randn(5, 2)
    parallel = nn.DataParallel(copy.deepcopy(model).cuda())
    for module in (model, parallel):
        module(x).square().sum().backward()
    torch.testing.assert_close(parallel.module.weight.grad.cpu(), model.weight.grad)


def test_compiled_code_takes_the_cuda_branch():
    x = torch.ones(1, device="cuda", requires_grad=True)
    torch.compile(lambda x: x * (2 if x.is_cuda else 3), fullgraph=True)(x).backward()
    assert x.grad.item() == 2


def test_export():
    model, x = nn.Linear(2, 2).cuda(), torch.ones(1, 2).cuda()
    torch.testing.assert_close(torch.export.export(model, (x,)).module()(x), model(x))


def saved_on_a_gpu(x):
    """A GPU's checkpoint differs from the CPU's only in this tag."""
    source, result = io.BytesIO(), io.BytesIO()
    torch.save(x, source)
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(result, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:1"))
    return io.BytesIO(result.getvalue())


@pytest.mark.parametrize(
    ("map_location", "expected"),
    [
        (None, CUDA1),
        ("cuda", CUDA0),
        (CUDA0, CUDA0),
        ({"cuda:1": "cuda:0"}, CUDA0),
        (lambda storage, tag: storage.cuda(0), CUDA0),
    ],
)
def test_loading_a_gpus_checkpoint(map_location, expected):
    x = torch.load(saved_on_a_gpu(torch.arange(3)), map_location)
    assert is_on(x, expected) and x.tolist() == [0, 1, 2]


def test_what_is_saved_is_tagged_cuda():
    x, file, tags = torch.arange(3, device="cuda:1"), io.BytesIO(), []
    torch.save(x, file)
    torch.load(io.BytesIO(file.getvalue()), lambda storage, tag: tags.append(tag))
    assert tags == ["cuda:1"]
    for duplicate in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        torch.testing.assert_close(duplicate, x)


@pytest.mark.parametrize("name", ["current_blas_handle", "cudart", "ExternalStream"])
def test_what_needs_the_driver_says_so(name):
    with pytest.raises(NotImplementedError, match=f"torch.cuda.{name} .* CUDA mode"):
        getattr(torch.cuda, name)()


def test_without_its_part_a_cuda_extension_gets_a_clear_error(tmp_path, monkeypatch):
    from torch.utils.cpp_extension import load_inline

    from openreg._simulator.cuda_mode import foreign, suspended

    with suspended():
        monkeypatch.setattr(foreign, "PARTS", ())
    with pytest.raises(NotImplementedError, match="CUDA extensions need a real GPU"):
        load_inline("extension", "", "__global__ void f() {}", build_directory=str(tmp_path))


def test_an_operator_with_only_a_prebuilt_cuda_kernel_gets_a_clear_error():
    with torch.library._scoped_library("cuda_mode_test", "DEF") as library:
        library.define("f(Tensor x) -> Tensor")
        library.impl("f", lambda x: ctypes.CDLL(None).launch(x.data_ptr()), "CUDA")
        with pytest.raises(NotImplementedError, match=r"cuda_mode_test::f .*openreg"):
            torch.ops.cuda_mode_test.f(torch.ones(1).cuda())


@pytest.mark.skipif("triton" in PARTS, reason="this build runs them")
def test_a_triton_kernel_gets_a_clear_error():
    triton = pytest.importorskip("triton")

    @triton.jit
    def kernel(pointer):
        pass

    with pytest.raises(NotImplementedError, match=r"Triton kernels.* need a real GPU"):
        kernel[(1,)](torch.ones(1).cuda())

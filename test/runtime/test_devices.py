import inspect
import signal

import pytest
import torch


@pytest.mark.parametrize(
    "name",
    [name for name in torch.openreg.__all__ if inspect.isfunction(getattr(torch.cuda, name, 0))],
)
def test_functions_take_the_parameters_of_torch_cuda(name):
    ours, cudas = (inspect.signature(getattr(m, name)) for m in (torch.openreg, torch.cuda))
    assert list(ours.parameters) == list(cudas.parameters)


def test_every_public_name_is_one_of_cudas():
    public = {name for name in vars(torch.openreg) if name[0].isalpha()}
    assert public == set(torch.openreg.__all__)
    cudas = {*dir(torch.cuda), *(name.removeprefix("CUDA") for name in dir(torch.cuda))}
    assert public - cudas == {"get_amp_supported_dtype"}  # Autocast requires it.


def test_there_are_two_devices_by_default():
    assert torch.openreg.device_count() == 2


def test_device_context_nests_and_survives_an_exception():
    second = torch.openreg.device(1)
    with pytest.raises(KeyError), second:
        with torch.openreg.device(0), second:
            assert torch.openreg.current_device() == 1
        assert torch.openreg.current_device() == 1
        raise KeyError
    assert torch.openreg.current_device() == 0


@pytest.mark.parametrize("nothing", [-1, None, "openreg"])
def test_device_context_without_an_index_changes_nothing(nothing):
    with torch.openreg.device(1), torch.openreg.device(nothing):
        assert torch.openreg.current_device() == 1


def test_device_of_follows_only_our_tensors():
    with torch.openreg.device_of(torch.ones(1, device="openreg:1")):
        assert torch.openreg.current_device() == 1
        with torch.openreg.device_of(torch.ones(1)):
            assert torch.openreg.current_device() == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda index: torch.empty(1, device=f"openreg:{index}"),
        lambda index: torch.ones(1).to(f"openreg:{index}"),
        lambda index: torch.ones(1).openreg(index),
        lambda index: torch.Generator(f"openreg:{index}"),
        torch.accelerator.current_stream,
        torch.accelerator.set_device_index,
        torch.openreg.Stream,
        torch.openreg.current_stream,
        torch.openreg.get_device_properties,
        torch.openreg.get_rng_state,
        torch.openreg.memory_allocated,
        torch.openreg.set_device,
        torch.openreg.synchronize,
    ],
)
@pytest.mark.parametrize("index", [2, 100])
def test_an_index_past_the_count_names_both(use, index):
    survivor = torch.arange(4, device="openreg")
    with pytest.raises(RuntimeError, match=rf"value {index} is out of index range \[0, 2\)"):
        use(index)
    assert torch.openreg.current_device() == 0
    assert survivor.tolist() == [0, 1, 2, 3]


def test_a_huge_index_does_not_wrap_around():
    with pytest.raises(RuntimeError, match=r"value 256 is out of index range \[0, 2\)"):
        torch.openreg.set_device(256)


@pytest.mark.parametrize(
    ("device", "error", "message"),
    [
        ("cpu", ValueError, "Expected an openreg device"),
        ("openreg", ValueError, "specified index"),
        (0.5, TypeError, "integer"),
    ],
)
def test_set_device_refuses_what_names_no_device(device, error, message):
    with pytest.raises(error, match=message):
        torch.openreg.set_device(device)


def test_properties():
    properties = torch.openreg.get_device_properties(1)
    assert properties.name == torch.openreg.get_device_name()
    assert properties.name in ("openreg simulator", "openreg minimal driver")  # As the driver says.
    assert properties.total_memory == torch.openreg.mem_get_info(1)[1]
    assert torch.openreg.get_device_capability() == (properties.major, properties.minor)
    assert torch.openreg.is_bf16_supported()


def test_tensors_storages_and_modules_have_our_methods():
    host = torch.arange(3, dtype=torch.uint8)
    assert not host.is_openreg
    assert host.openreg().is_openreg
    assert host.openreg(1).device == torch.device("openreg", 1)

    storage = host.untyped_storage().openreg()
    assert storage.is_openreg
    assert storage.cpu().tolist() == [0, 1, 2]

    assert torch.nn.Linear(2, 2).openreg(1).weight.device == torch.device("openreg", 1)


def test_host_code_that_reads_a_device_pointer_faults(run_python):
    result = run_python(
        """
        import ctypes, resource, torch, openreg
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        x = torch.ones(4, device="openreg")
        ctypes.string_at(x.data_ptr(), 4)
        """,
        check=False,
    )
    assert result.returncode == -signal.SIGSEGV

import copy
import io
import pickle

import pytest
import torch


def save_and_load(value, *, zipfile=True, **options):
    file = io.BytesIO()
    torch.save(value, file, _use_new_zipfile_serialization=zipfile)
    file.seek(0)
    return torch.load(file, **options)


def pickle_and_load(value):
    return pickle.loads(pickle.dumps(value))


def save_and_load_legacy(value):
    return save_and_load(value, zipfile=False, weights_only=False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64, torch.bool])
@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, pickle_and_load, save_and_load, save_and_load_legacy]
)
def test_device_values_and_strides_survive(duplicate, dtype):
    original = torch.arange(12).view(3, 4).to("openreg:1", dtype).T[1:]
    result = duplicate(original)
    assert result.data_ptr() != original.data_ptr()
    torch.testing.assert_close(result, original, rtol=0, atol=0, check_stride=True)


# Plain pickle gives each tensor a storage of its own, on every device.
@pytest.mark.parametrize("duplicate", [copy.deepcopy, save_and_load, save_and_load_legacy])
def test_shared_storage_survives(duplicate):
    original = torch.zeros(4, device="openreg")
    base, view = duplicate([original, original[2:]])
    view.fill_(1)
    assert base.tolist() == [0, 0, 1, 1]
    assert original.tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("saved_on", "map_location", "expected"),
    [
        ("openreg:1", "cpu", "cpu"),
        ("openreg:1", {"openreg:1": "openreg:0"}, "openreg:0"),
        ("openreg:0", lambda storage, _: storage, "cpu"),
        ("cpu", "openreg", "openreg:0"),
        ("cpu", torch.device("openreg", 1), "openreg:1"),
        ("cpu", lambda storage, _: storage.openreg(1), "openreg:1"),
    ],
)
def test_map_location(saved_on, map_location, expected):
    result = save_and_load(torch.arange(3, device=saved_on), map_location=map_location)
    assert result.device == torch.device(expected)
    assert result.tolist() == [0, 1, 2]


def test_loading_onto_a_missing_device_names_it():
    with pytest.raises(RuntimeError, match=r"device 5 but torch\.openreg\.device_count\(\) is 2"):
        save_and_load(torch.ones(1), map_location="openreg:5")


def test_an_empty_tensor_keeps_its_device():
    result = save_and_load(torch.empty(1, 0, 3, device="openreg:1"))
    assert (result.shape, result.device) == ((1, 0, 3), torch.device("openreg", 1))


def test_a_checkpoint_can_be_memory_mapped(tmp_path):
    model = torch.nn.Linear(3, 2).openreg()
    torch.save(model.state_dict(), tmp_path / "model.pt")
    torch.testing.assert_close(torch.load(tmp_path / "model.pt", mmap=True), model.state_dict())


def test_a_checkpoint_loads_without_openreg(run_python, tmp_path):
    torch.save(torch.nn.Parameter(torch.arange(3.0, device="openreg:1")), tmp_path / "weight.pt")
    run_python(
        """
        import sys
        sys.modules["openreg"] = None  # Importing it now fails.
        import torch
        assert torch.load("weight.pt", map_location="cpu").tolist() == [0, 1, 2]
        """,
        env={"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"},
    )

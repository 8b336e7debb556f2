import torch


def test_map_location_may_move_a_storage_itself(tmp_path):
    torch.save(torch.arange(3), tmp_path / "values.pt")
    result = torch.load(tmp_path / "values.pt", map_location=lambda storage, _: storage.openreg(1))
    assert (result.device, result.tolist()) == (torch.device("openreg", 1), [0, 1, 2])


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

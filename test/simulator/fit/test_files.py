"""A dry run's weights are not real, so it never saves them."""

import pytest

full = pytest.mark.full
SAVES = [
    "torch.save(model.state_dict(), 'old/model.pt')",
    "with open('old/model.pt', 'wb') as file: torch.save(model, file)",
    "import os; os.remove('old/model.pt')",
    "import safetensors.torch as st; st.save_file(model.state_dict(), 'old/model.pt')",
    *(
        pytest.param(each, marks=full)
        for each in [
            "torch.save(model.cpu().state_dict(), 'new.pt')",
            "import pickle; pickle.dump(model, open('old/model.pt', 'wb'))",
            "import shutil; shutil.rmtree('old')",
            "import numpy; numpy.save('new', model.weight.detach().cpu().numpy())",
            "import torch.distributed.checkpoint as dcp; "
            "dcp.save(model.state_dict(), checkpoint_id='new')",
        ]
    ),
]


@pytest.mark.parametrize("save", SAVES)
def test_the_run_stops_before_a_file_is_touched(fit, tmp_path, save):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/model.pt").write_bytes(b"real")
    result = fit(f"""
        model = nn.Linear(1024, 1024, device="cuda")
        try:
            {save}
        finally:
            open("finally.txt", "w").close()
    """)
    assert "script.py:6 would have" in result.report["stopped"]
    assert (tmp_path / "old/model.pt").read_bytes() == b"real"
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["model.pt", "old", "script.py"]


@pytest.mark.full
def test_what_has_nothing_to_do_with_the_device_is_saved(fit, tmp_path):
    result = fit("""
        model = nn.Linear(1024, 1024, device="cuda")
        torch.save(torch.arange(4), "data.pt")
        assert torch.load("data.pt").tolist() == [0, 1, 2, 3]
        with open("log.bin", "wb") as file:
            file.write(b"text")
        open("empty.bin", "wb").close()
    """)
    assert result.report["stopped"] == "the script ended"
    assert [(tmp_path / name).read_bytes() for name in ("log.bin", "empty.bin")] == [b"text", b""]

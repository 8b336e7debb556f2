"""Files that users have kept from commit bb7c94c still open.

That commit's build wrote the files in stored/ and gave the numbers below. native_ops.yaml is its
own list, and expected.txt is its documentation's example. Writing one again with a later build
would prove nothing.
"""

import json
import pickle
from pathlib import Path

import pytest
import torch
from codegen.kernels import native_ops
from openreg_tools.check import expected
from openreg_tools.check.results import Status
from torch import nn
from torch.cuda import _memory_viz
from torch.testing import assert_close

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("map_location", [None, "cpu", "openreg:0"])
def test_tensors_keep_their_devices_values_and_views(map_location):
    base = torch.arange(12.0).view(3, 4)
    saved = {
        "first": (torch.arange(4), "openreg:0"),
        "second": (base, "openreg:1"),
        "view": (base.t()[1:], "openreg:1"),
        "half": (torch.tensor([0.5, -2], dtype=torch.bfloat16), "openreg:0"),
        "parameter": (torch.ones(2), "openreg:1"),
        "sparse": (torch.eye(2).to_sparse(), "openreg:0"),
        "host": (torch.tensor([True, False]), "cpu"),
    }
    loaded = torch.load(STORED / "tensors.pt", map_location=map_location)
    assert list(loaded) == list(saved)
    for name, (values, device) in saved.items():
        assert loaded[name].device == torch.device(map_location or device), name
        assert_close(loaded[name].cpu(), values, rtol=0, atol=0)
    assert loaded["view"].stride() == (1, 4)
    assert loaded["view"].data_ptr() == loaded["second"].data_ptr() + 4
    assert isinstance(loaded["parameter"], nn.Parameter)


def test_training_resumes_with_the_same_losses():
    state = torch.load(STORED / "training.pt")
    assert state["model"]["weight"].device == torch.device("openreg:1")
    model = nn.Linear(2, 1, device="openreg:1")
    optimizer = torch.optim.Adam(model.parameters())
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    assert model.weight.tolist() == [[0.19232024252414703, 0.1817086637020111]]
    assert model.bias.tolist() == [-0.38436654210090637]

    losses = []
    for _ in range(3):
        optimizer.zero_grad()
        loss = model(torch.tensor([1.0, -2.0], device="openreg:1")).square().sum()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses == pytest.approx([0.30853984, 0.035238456, 0.018709231], rel=1e-5)


@pytest.mark.parametrize("is_default", [True, False])
def test_a_generators_state_gives_the_same_numbers(is_default):
    state, generator = torch.load(STORED / "rng_state.pt"), None
    if is_default:
        torch.openreg.set_rng_state(state, 1)
    else:
        generator = torch.Generator("openreg:1").set_state(state)
    options = {"device": "openreg:1", "generator": generator}
    floats = torch.rand(3, **options).tolist()
    assert floats == [0.4250614047050476, 0.20708602666854858, 0.6297363638877869]
    assert torch.randint(1000, (3,), **options).tolist() == [988, 761, 158]
    assert (generator or torch.openreg.default_generators[1]).initial_seed() == 7


def test_a_memory_snapshot_is_read_by_torch_and_has_no_field_that_a_new_one_lacks(
    run_python, tmp_path
):
    run_python("""
        import torch, openreg
        torch.openreg.memory._record_memory_history(context=None)
        x = torch.empty(1000, dtype=torch.uint8, device="openreg:1")
        torch.openreg.memory._dump_snapshot("snapshot.pickle")
        """)
    old, new = (pickle.loads((at / "snapshot.pickle").read_bytes()) for at in (STORED, tmp_path))
    (segment,) = old["segments"]
    assert (segment["device"], segment["total_size"]) == (1, 2 << 20)
    assert (segment["allocated_size"], segment["requested_size"]) == (1024, 1000)
    assert f"cudaMalloc({segment['address']}, 2.0MiB)" in _memory_viz.trace(old)
    assert "total_allocated: 1000.0B" in _memory_viz.segsum(old)

    def fields(value, path=()):
        if isinstance(value, dict):
            return {path}.union(*(fields(each, (*path, key)) for key, each in value.items()))
        items = value if isinstance(value, list) else []
        return {path}.union(*(fields(each, path) for each in items))

    assert fields(old) <= fields(new)


def test_expected_failures():
    entries = expected.read(STORED / "expected.txt")
    assert [(each.pattern, each.status, each.reason) for each in entries] == [
        ("distributed", None, "There is no collective library yet."),
        ("operators/opinfo[*,float64]", Status("not-implemented"), "The hardware has no doubles."),
        ("streams/elapsed_time_is_in_milliseconds", Status("wrong"), "The driver counts in ticks."),
    ]


def test_the_list_of_native_operators():
    listed = {str(op.function.func.name): op for op in native_ops.read(STORED / "native_ops.yaml")}
    assert [op.group is not None for op in listed.values()] == [True] * 12 + [False] * 8
    assert listed["abs.out"].dtypes is None
    assert set(listed["sum.IntList_out"].dtypes) == {"Float", "Double"}
    assert set(listed["relu"].dtypes) == {"Half", "BFloat16", "Float", "Double"}
    assert len(listed["add.out"].dtypes) == 12


def test_a_json_report_has_every_field_of_version_1(python, tmp_path):
    old = json.loads((STORED / "check.json").read_text())
    options = "--device", "openreg", "--import", "openreg", "--only", *old["only"], "--jobs", "1"
    python("-m", "openreg", "check", *options, "--json", "check.json", cwd=tmp_path)
    new = json.loads((tmp_path / "check.json").read_text())

    (old_row,), (new_row,) = old.pop("checks"), new.pop("checks")
    for before, after in ((old, new), (old_row, new_row), (old["versions"], new["versions"])):
        for field, value in before.items():
            assert type(after[field]) is type(value), field
            if field not in ("seconds", "versions", "torch", "python"):
                assert after[field] == value, field
    assert (Path(__file__).parents[2] / old_row["guide"]).is_file()

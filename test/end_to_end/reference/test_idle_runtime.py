"""The runtime that torch's CUDA backend runs on, when it is the reference."""

import json
from pathlib import Path

import pytest
from idle_cuda import build, environment

RECORDER = Path(__file__).parents[3] / "tools" / "recorder"


@pytest.mark.parametrize("card", ["t4", "rtx5090"])
def test_it_poses_as_a_card(on_reference, card):
    code = """
import json, sys, torch
p = torch.cuda.get_device_properties(0)
assert "openreg" not in sys.modules
print(json.dumps([p.name, [p.major, p.minor], p.total_memory, p.multi_processor_count]))
"""
    keys = ("name", "capability", "total_memory", "multi_processor_count")
    expected = [environment.cards()[card][key] for key in keys]
    assert json.loads(on_reference(card, "-c", code).stdout) == expected


def test_it_says_what_it_cannot_decide(on_reference):
    code = """
import torch
from recorder.undecided import Watch
x = torch.ones(4, 4, device="cuda")
for call in (x.sin, x.nonzero, lambda: x @ x):
    watch = Watch()
    call()
    print(*watch.fields().get("undecided", ["decided"]))
"""
    assert on_reference("a100", "-c", code).stdout.split() == ["decided", "values", "library"]


def test_its_recording_does_not_pass_for_a_cards(python, record_both):
    theirs, ours = record_both("a100", "--only=cuda_calls", "--match=integer_products")
    recording = json.loads(theirs.read_text())
    assert (recording["simulated"], recording["driver"]) == (True, "idle runtime")
    assert "no GPU" in python(RECORDER, "compare", theirs, ours).stdout


def test_a_difference_must_be_listed_and_a_listed_one_must_be_found(python, record_both, tmp_path):
    theirs, ours = record_both("a100", "--only=cuda_calls", "--match=integer_products")
    known = tmp_path / "known.txt"
    known.write_text("# Planted.\nwaits: cuda_calls/\n")
    strictly = ("--expected", known, "--strict")

    def status(*options):
        return python(RECORDER, "compare", theirs, ours, *options, check=False).returncode

    assert (status(), status(*strictly)) == (0, 1)
    ours.write_text(ours.read_text().replace('"waits": false', '"waits": true', 1))
    assert (status(), status(*strictly)) == (1, 0)


def test_a_cpu_build_of_torch_is_named_as_the_obstacle(monkeypatch, tmp_path):
    monkeypatch.setattr(build, "_site", lambda: tmp_path)
    assert "CPU build" in build.obstacle()

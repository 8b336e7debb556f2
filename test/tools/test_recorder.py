"""The recorder, run as a GPU's owner runs it: from a copy of its folder."""

import json
import shutil
from pathlib import Path

import pytest
from recorder.compare import differences
from recorder.outcome import first_words
from recorder.probes import KINDS, probes_of

RECORDER = Path(__file__).parents[2] / "tools" / "recorder"
ON_A100 = ("-m", "openreg", "run", "--gpu", "a100")

pytestmark = pytest.mark.needs("cuda_mode")


@pytest.fixture(scope="module")
def recording(python, tmp_path_factory):
    """Records one kind, one whose probes crash, and one that lacks its database."""
    folder = tmp_path_factory.mktemp("recording")
    copy = shutil.copytree(RECORDER, folder / "a-copy")
    (copy / "probes" / "syncs.py").write_text(
        "import os\n"
        "from . import Probe\n"
        "def probes():\n"
        "    return [Probe('before', int), Probe('crash', os.abort), Probe('after', int)]\n"
    )
    (folder / "expecttest.py").write_text("raise ImportError('no expecttest')")
    path = folder / "a100.json"
    only = ("--only", "errors", "--only", "syncs", "--only", "opinfo_memory")
    python(*ON_A100, copy, "record", path, *only, env={"PYTHONPATH": str(folder)})
    return path


@pytest.fixture
def compare_edited(python, recording, tmp_path):
    def run(edit, *options):
        fields = json.loads(recording.read_text())
        edit(fields)
        edited = tmp_path / "edited.json"
        edited.write_text(json.dumps(fields))
        return python(RECORDER, "compare", recording, edited, *options, check=False)

    return run


def test_there_are_500_probes_even_without_opinfo():
    assert sum(len(probes_of(kind)) for kind in KINDS if "opinfo" not in kind) >= 500


def test_a_recording_names_its_source_and_equals_itself(python, recording):
    fields = json.loads(recording.read_text())
    assert "A100" in fields["card"] and fields["simulated"]
    assert fields["outcomes"]["errors"]["out of memory"]["raised"] == "OutOfMemoryError"
    assert "\n0 of " in python(RECORDER, "compare", recording, recording).stdout


def test_a_crash_loses_no_other_probe(recording):
    assert json.loads(recording.read_text())["outcomes"]["syncs"] == {
        "before": {"returned": 0},
        "crash": {"crashed": "signal 6"},
        "after": {"returned": 0},
    }


def test_opinfo_is_skipped_with_a_reason(recording):
    assert "no expecttest" in json.loads(recording.read_text())["skipped"]["opinfo_memory"]


def test_a_planted_difference_is_reported(compare_edited):
    result = compare_edited(lambda f: f["outcomes"]["errors"]["numpy"].update(raised="Planted"))
    assert result.returncode == 1
    assert "errors: numpy" in result.stdout and "Planted" in result.stdout
    assert "\n1 of " in result.stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 0}, "has format 0"),
        ({"card": "Tesla T4"}, "different cards"),
        ({"outcomes": {}}, "no kind of probe in common"),
        ({"outcomes": None}, "is damaged"),
    ],
)
def test_recordings_that_cannot_be_compared_are_refused(compare_edited, change, message):
    result = compare_edited(lambda fields: fields.update(change))
    assert result.returncode == 2 and message in result.stderr


def test_other_cards_are_compared_on_request(compare_edited):
    assert compare_edited(lambda f: f.update(card="Tesla T4"), "--any-card").returncode == 0


@pytest.mark.parametrize(("path", "message"), [("absent", "cannot read"), (__file__, "not JSON")])
def test_a_file_that_is_no_recording_is_refused(python, path, message):
    result = python(RECORDER, "compare", path, path, check=False)
    assert result.returncode == 2 and message in result.stderr


def test_only_inexact_numbers_have_a_tolerance():
    assert not any(differences([0.5], [0.50001]))
    assert any(differences([0.5], [0.501]))
    assert any(differences(2**40, 2**40 + 1))
    assert not any(differences({"about": -3.5, "within": 1.0}, {"about": -3.9, "within": 1.0}))
    assert any(differences({"about": -3.5, "within": 1.0}, {"about": -6.5, "within": 1.0}))


def test_messages_lose_what_depends_on_the_machine():
    text = "conv2d lost 1.5 GiB at 0x7f3a in /src/aten/Conv.cpp:12\nmore"
    assert first_words(text) == "conv2d lost N GiB at N in PATH:N"


@pytest.mark.full
def test_the_whole_recording(python, tmp_path):
    path = tmp_path / "a100.json"
    python(*ON_A100, RECORDER, "record", path, timeout=900)
    outcomes = json.loads(path.read_text())["outcomes"]
    assert tuple(outcomes) == KINDS
    assert not [name for kind in KINDS for name, o in outcomes[kind].items() if "crashed" in o]

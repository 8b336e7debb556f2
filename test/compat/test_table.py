"""The table of lasting changes is complete, and true of the installed packages."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from openreg._build import PARTS
from openreg._compat import patching
from openreg._compat.table import CHANGES, Change

# What torch itself changes when a backend registers, or makes a group, through its own calls.
REGISTRATIONS = re.compile(
    r"torch\.utils\.backend_registration:_privateuse1_backend_name"
    r"|torch\._C\.\w+:(DeviceType|ProfilerActivity)\.(name|__repr__|__str__)"
    r"|torch\.distributed\.distributed_c10d:(Backend\._plugins|_backend)"
    r"|torch\._dynamo\.device_interface:device_interfaces"
    r"|torch\._inductor\.[\w.]+:(custom_backend_passes|device_codegens|device_op_overrides_dict)"
)

# Changes behind the table's back, by the place where the scan must find each.
PLANTED = {
    "torch.nn.functional:relu6": "torch.nn.functional.relu6 = lambda x: x",
    "torch.optim.sgd:SGD.extra": "torch.optim.SGD.extra = staticmethod(lambda: 1)",
    "torch.serialization:_package_registry": "torch.serialization._package_registry += [lambda: 1]",
    "torch.serialization:DEFAULT_PROTOCOL": "torch.serialization.DEFAULT_PROTOCOL = 5",
}


@pytest.fixture(scope="module", params=["before", "after"])
def scan(request, python):
    """In a new process, with the targets' modules imported before or after the backend."""
    script = Path(__file__).with_name("scan.py")
    env = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    result = python(script, request.param, "\n".join(PLANTED.values()), env=env)
    return SimpleNamespace(order=request.param, **json.loads(result.stdout.splitlines()[-1]))


@pytest.mark.parametrize("target", [row.target for row in CHANGES if row.part in PARTS])
def test_each_row_resolves_and_is_applied(scan, target):
    outcome = scan.rows[target]
    if outcome == "not installed" and not target.startswith("torch"):
        pytest.skip("its package is not installed")
    assert outcome == ("applied" if target in scan.applied else "not needed")


def test_nothing_is_changed_without_a_row(scan):
    planted = set(PLANTED)
    if scan.order == "after":  # There is no earlier value to compare with.
        planted.remove("torch.serialization:DEFAULT_PROTOCOL")
    assert {place for place in scan.strays if not REGISTRATIONS.fullmatch(place)} == planted


def test_no_target_has_two_rows():
    assert len({row.target for row in CHANGES}) == len(CHANGES)


@pytest.mark.parametrize("change", [patching.replace, patching.extend])
def test_a_change_with_no_row_is_refused(change):
    with pytest.raises(LookupError, match=r"torch\.nn:Linear needs a row"):
        change("torch.nn:Linear", print)


@pytest.fixture
def add_row(monkeypatch):
    def add(target, **releases):
        monkeypatch.setitem(patching._ROWS, target, Change("compat", target, "A test.", **releases))
        return target

    monkeypatch.setattr(patching, "applied", set())
    return add


@pytest.mark.parametrize(
    ("target", "error"),
    [
        ("torch.nn:dropped", AttributeError),
        ("torch.nn:dropped.forward", AttributeError),
        ("torch.nn.dropped:Linear", ModuleNotFoundError),
    ],
)
def test_a_missing_target_is_an_error(add_row, target, error):
    with pytest.raises(error, match=r"has to change torch\.nn\.dropped"):
        patching.replace(add_row(target), print)


@pytest.mark.parametrize("target", ["pytest:dropped", "pytest.dropped:name"])
def test_a_library_that_has_dropped_a_target_is_left_alone(add_row, target):
    patching.replace(add_row(target), print)
    assert target not in patching.applied
    assert not hasattr(pytest, "dropped")


@pytest.mark.parametrize(
    ("releases", "is_needed"),
    [
        ({"since": (2, 9)}, True),
        ({"since": (2, 20)}, True),
        ({"since": (2, 21)}, False),
        ({"before": (2, 21)}, True),
        ({"before": (2, 20)}, False),
    ],
    ids=str,
)
def test_a_row_applies_to_its_releases_and_their_nightlies(
    add_row, monkeypatch, releases, is_needed
):
    monkeypatch.setattr(torch, "__version__", "2.20.0.dev20270101+cpu")
    monkeypatch.setattr(torch.nn, "answer", 1, raising=False)
    patching.replace(add_row("torch.nn:answer", **releases), lambda old: old + 1)
    assert torch.nn.answer == (2 if is_needed else 1)

"""The fixtures and hooks that a vendor is not handed. test/conftest.py loads them."""

import contextlib
import json
import pickle
import textwrap
from multiprocessing import resource_sharer
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pytest

import openreg
from openreg import _C
from openreg._build import PARTS

TEST = Path(__file__).parents[1]
ENTRIES = json.loads((TEST.parent / "tools" / "parts.json").read_text())
ALL_PARTS = {name for name, entry in ENTRIES.items() if "needs" in entry}  # The build's switches.


def pytest_terminal_summary(terminalreporter):
    if off := sorted(ALL_PARTS.difference(PARTS)):
        terminalreporter.line(
            f"This build lacks {', '.join(off)}. Unless named, their tests were left out, "
            "and so were test/tools, test/end_to_end and test/outside, which need every part."
        )


def pytest_ignore_collect(collection_path):
    """Leaves out the simulator's parts that are off, and what needs every part if any is."""
    if collection_path.parent == TEST / "simulator" and collection_path.is_dir():
        needed = {collection_path.name}
    elif collection_path in (TEST / "end_to_end", TEST / "outside") or (
        collection_path.parent == TEST / "tools" and collection_path.name != "codegen"
    ):
        needed = ALL_PARTS
    else:
        return None
    return None if needed.issubset(PARTS) else True


def pytest_itemcollected(item):
    for mark in item.iter_markers("needs"):
        if unknown := set(mark.args) - ALL_PARTS:  # The test would be skipped in every build.
            raise pytest.UsageError(f"{item.nodeid} needs {unknown}, which parts.json lacks")
    if item.get_closest_marker("ranks"):
        item.add_marker(pytest.mark.around_each_rank(__file__, "simulated_rank"))


@contextlib.contextmanager
def no_findings():
    """Fails for any finding of the sanitizer, even one that the block caught."""
    from openreg._simulator.sanitizer.sanitizer import take_findings

    take_findings()
    yield
    findings = take_findings()
    assert findings == [], findings


@contextlib.contextmanager
def simulated_rank(sanitize=True, as_cuda=False):
    """Runs in each rank's process. Its parameters are further keywords of the `ranks` mark."""
    with contextlib.ExitStack() as stack:
        if "sanitizer" in PARTS:
            stack.enter_context(no_findings())
        if as_cuda:
            stack.enter_context(openreg.as_cuda())
        if sanitize and "sanitizer" in PARTS:
            stack.enter_context(openreg.sanitize())
        yield


@pytest.fixture
def sanitized():
    """Runs a test under the sanitizer, and fails it for any finding."""
    with no_findings(), openreg.sanitize():
        yield


@pytest.fixture(autouse=True)
def sanitize_correct_programs(request):
    if request.node.get_closest_marker("correct_program") and "sanitizer" in PARTS:
        request.getfixturevalue("sanitized")


@pytest.fixture
def daemon():
    """Runs a test's fallback kernels in the device process, and gives that process's id."""
    was_enabled = _C.daemon.exchange_enabled(True)
    yield _C.daemon.process_id()
    _C.daemon.exchange_enabled(was_enabled)


@pytest.fixture
def install_backend(tmp_path):
    """Gives a `torch.backends` entry point, by default ours, to a child started in `folder`."""

    def install(name="openreg", target="openreg_tools.autoload:autoload", folder=tmp_path):
        record = folder / f"{name}-0.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n")
        (record / "entry_points.txt").write_text(f"[torch.backends]\n{name} = {target}\n")

    return install


@pytest.fixture
def share():
    """Gives what another process would receive for a tensor."""
    yield lambda tensor: pickle.loads(ForkingPickler.dumps(tensor))
    resource_sharer.stop()  # The thread that hands descriptors over.


@pytest.fixture
def on_card(run_python):
    """Runs code in a new process, where `torch` is imported and `D` is the card."""

    def run(card, code, env=None, **options):
        start = "import pytest, torch\nfrom torch.testing import assert_close\nD = 'openreg'\n"
        settings = {"OPENREG_GPU": card, **(env or {})}
        return run_python(start + textwrap.dedent(code), env=settings, **options)

    return run

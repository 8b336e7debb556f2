import concurrent.futures
from pathlib import Path

import pytest
from idle_cuda import build

TOOLS = Path(__file__).parents[3] / "tools"
AN_HOUR = 3600


@pytest.fixture(scope="session")
def on_reference(python):
    """Runs Python on torch's own CUDA backend, which has the idle runtime for a card."""
    if reason := build.obstacle():
        pytest.skip(reason)

    def run(card, *arguments, **options):
        settings = {"PYTHONPATH": str(TOOLS), "OMP_NUM_THREADS": "1"}
        return python("-m", "idle_cuda", card, *arguments, env=settings, timeout=AN_HOUR, **options)

    return run


@pytest.fixture
def record_both(python, on_reference, tmp_path):
    """Gives the paths of two recordings of a card: the reference's, and openreg's."""

    def record(card, *options):
        theirs, ours = tmp_path / "reference.json", tmp_path / "openreg.json"
        command = (TOOLS / "recorder", "record", *options)
        with concurrent.futures.ThreadPoolExecutor() as pool:
            reference = pool.submit(on_reference, card, *command, theirs)
            arguments = ("-m", "openreg", "run", "--gpu", card, *command, ours)
            python(*arguments, env={"OMP_NUM_THREADS": "1"}, timeout=AN_HOUR)
            reference.result()
        return theirs, ours

    return record

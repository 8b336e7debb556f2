import textwrap

import pytest
from openreg_tools.autoload import REQUIRED

import openreg
from openreg._simulator.cuda_mode import CUDA_MODE_SETTING


@pytest.fixture
def cuda_mode():
    with openreg.as_cuda():
        yield


@pytest.fixture
def run_as_cuda(run_python):
    """Runs code in a new process that starts in the mode, with `torch` and `pytest` imported."""

    def run(code, env=None, **options):
        code = "import os, pytest, torch\n" + textwrap.dedent(code)
        return run_python(
            code, env={CUDA_MODE_SETTING: "1", REQUIRED: "1", **(env or {})}, **options
        )

    return run

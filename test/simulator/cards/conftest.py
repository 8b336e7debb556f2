import textwrap

import pytest


@pytest.fixture
def on_card(run_python):
    """Runs code in a new process, where `torch` is imported and `D` is the card."""

    def run(card, code, env=None, **options):
        start = "import pytest, torch\nfrom torch.testing import assert_close\nD = 'openreg'\n"
        settings = {"OPENREG_GPU": card, **(env or {})}
        return run_python(start + textwrap.dedent(code), env=settings, **options)

    return run

from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def flash_attn_folder():
    """`make test` installs the package apart, since other libraries import it if they find it."""
    folder = Path(__file__).parents[2] / "build" / "flash-attn"
    if not folder.exists():
        pytest.skip("`make build/flash-attn` installs flash-attn")
    return str(folder)

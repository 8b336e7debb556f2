import os

import pytest

pytest.importorskip("triton")


@pytest.fixture(scope="session", autouse=True)
def triton_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        yield

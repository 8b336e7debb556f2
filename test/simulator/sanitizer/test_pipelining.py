from types import SimpleNamespace

import pytest

from openreg._simulator.sanitizer import pipelining


def test_the_patch_of_pipelining_does_not_skip_a_missing_name():
    with pytest.raises(AttributeError, match="_make_tensor_from_meta"):
        pipelining._zero_placeholders(SimpleNamespace(_utils=SimpleNamespace()))

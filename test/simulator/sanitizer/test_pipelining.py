import pytest
from torch.distributed.pipelining import _utils

from openreg._simulator.sanitizer import pipelining


def test_the_patch_of_pipelining_does_not_skip_a_missing_name(monkeypatch):
    monkeypatch.delattr(_utils, "_make_tensor_from_meta")
    with pytest.raises(AttributeError, match="_make_tensor_from_meta"):
        pipelining.register()

import io

import pytest
import torch
from torch._utils import get_tensor_metadata, set_tensor_metadata

FLAGS = {"tiled": True, "compressed": False}


@pytest.mark.parametrize(("location", "kept"), [(None, FLAGS), ("cpu", {})])
def test_a_checkpoint_keeps_it_for_the_device(location, kept):
    x = torch.tensor([1j, 2], device="openreg")
    assert get_tensor_metadata(x) == {}
    set_tensor_metadata(x := x.conj(), FLAGS)
    torch.save(x, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), map_location=location)
    assert get_tensor_metadata(loaded) == kept | {"conj": True}
    assert loaded.tolist() == [-1j, 2]


@pytest.mark.skipif(torch.__version__ < "2.16.0a0", reason="Fake tensors had no such metadata")
def test_a_fake_tensor_has_it():
    set_tensor_metadata(x := torch.ones(2, device="openreg"), FLAGS)
    assert get_tensor_metadata(torch._subclasses.FakeTensorMode().from_tensor(x)) == FLAGS

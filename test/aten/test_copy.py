import pytest
import torch

from openreg._testing import hold


@pytest.mark.parametrize(
    "bad",
    [
        lambda x: x[1:].copy_(x[:-1]),
        lambda x: x[:1].expand(4).copy_(x),
        lambda x: x.copy_(x.new_ones(3)),
        lambda x: x.copy_(torch.ones(2, 4)),
        lambda x: x.view(torch.uint8).view(torch.bits8).copy_(x.new_ones(16)),
    ],
)
def test_a_bad_copy_gives_the_cpus_error_and_changes_nothing(bad):
    with pytest.raises(RuntimeError) as expected:
        bad(torch.arange(4.0))
    x = torch.arange(4.0).to("openreg")
    with pytest.raises(expected.type) as actual:
        bad(x)
    assert str(actual.value) == str(expected.value)
    assert x.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("shape", [(0,), (1, 0, 3)])
def test_empty_tensors(shape, fallback):
    x = torch.empty(shape, device="openreg")
    out = torch.empty(0, device="openreg")
    for result in (x.clone(), x.cpu().to("openreg:1"), x + 1, torch.atan2(x, x, out=out)):
        assert result.shape == shape
    assert "device='openreg:0'" in repr(x)


def test_a_copy_between_devices_waits_for_both_streams():
    source, ones = torch.zeros(3).to("openreg:0"), torch.ones(3).to("openreg:0")
    target, after = torch.zeros(3).to("openreg:1"), torch.zeros(3).to("openreg:1")
    with hold(torch.openreg.current_stream(0)):
        source.copy_(ones)
        target.copy_(source)
        after.copy_(target)
        assert not torch.openreg.current_stream(1).query()
    assert after.tolist() == [1, 1, 1]

    with hold(torch.openreg.current_stream(1)):
        target.copy_(source)
        assert not torch.openreg.current_stream(0).query()


def test_a_lazy_clone_is_copied_before_it_is_written(fallback):
    x = torch.arange(3.0).to("openreg")
    for write in (lambda t: t.sin_(), lambda t: t.copy_(x * 2), lambda t: t.copy_(torch.ones(3))):
        assert not torch.equal(write(x._lazy_clone()), x)
        assert x.tolist() == [0, 1, 2]


@pytest.mark.parametrize("use", [torch.sin, torch.clone, torch.Tensor.cpu, lambda x: x[0].item()])
def test_a_tensor_whose_storage_was_freed_is_an_error(use, fallback):
    x = torch.ones(4).to("openreg")
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage"):
        use(x)

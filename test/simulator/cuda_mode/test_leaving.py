import copy
import sys
import warnings

import pytest
import torch

import openreg
from openreg._simulator.cuda_mode.patches import Patches


def is_on():
    return torch.empty(0, device="openreg").device.type == "cuda"


def snapshot():
    owners = [torch, torch._C, torch.Tensor, torch.backends.cuda, torch.backends.cudnn]
    owners += [module for name, module in sys.modules.items() if name.startswith("torch.cuda")]
    names = {(owner, name): id(value) for owner in owners for name, value in vars(owner).items()}
    ops = ["aten::empty.memory_format", "aten::empty_like", "aten::to.device", "aten::mm"]
    return names, [torch._C._dispatch_dump(op) for op in ops], list(sys.meta_path)


def test_leaving_undoes_everything():
    before = snapshot()
    with warnings.catch_warnings(), openreg.as_cuda():
        warnings.simplefilter("error")
        x = torch.ones(2, 2, dtype=torch.long, device="cuda")
    assert snapshot() == before
    assert x.device == torch.device(0) == torch.device("openreg:0") and not x.is_cuda
    assert (x @ x).sum() == 8
    assert torch.get_device_module() is torch.openreg


@pytest.mark.skipif(torch.cuda.is_available(), reason="a real GPU would answer")
def test_cuda_fails_afterwards_as_it_did_before():
    def failures():
        for use in (lambda: torch.ones(1, device="cuda"), lambda: torch.ones(1).cuda()):
            with pytest.raises((AssertionError, RuntimeError)) as caught:
                use()
            yield str(caught.value)

    before = list(failures())
    with openreg.as_cuda():
        torch.ones(1, device="cuda")
    assert list(failures()) == before


def test_the_last_block_to_end_leaves_even_by_an_exception():
    with pytest.raises(KeyError), openreg.as_cuda():
        with openreg.as_cuda():
            assert is_on()
        assert is_on()
        raise KeyError
    assert not is_on()


def test_a_subclass_made_in_the_mode_outlives_it():
    with openreg.as_cuda():

        class Generator(torch.Generator):
            pass

        assert Generator("cuda").device.type == "cuda"
    assert Generator("openreg").device.type == "openreg"


def test_a_module_imported_in_the_mode_is_restored(tmp_path, monkeypatch):
    (tmp_path / "imported_late.py").write_text("value = 1")
    monkeypatch.syspath_prepend(tmp_path)
    with Patches() as patches:
        patches.when_imported("imported_late", lambda later, module: later.set(module, "value", 2))
        import imported_late

        assert imported_late.value == 2
    assert imported_late.value == 1


def test_a_refused_function_keeps_its_attributes(monkeypatch):
    """Dynamo in torch 2.14 reads one's `__wrapped__` as it loads."""
    monkeypatch.setattr(torch.cuda.cudart, "__wrapped__", print, raising=False)
    with openreg.as_cuda():
        assert torch.cuda.cudart.__wrapped__ is print
        with pytest.raises(NotImplementedError, match="CUDA mode"):
            torch.cuda.cudart()


def test_a_name_that_torch_has_dropped_is_not_made_up():
    with Patches() as patches, pytest.raises(AttributeError, match=r"torch\.cuda\.dropped"):
        patches.set(torch.cuda, "dropped", None)


def test_entering_fails_whole_without_a_name_to_replace(monkeypatch):
    for module in (torch.cuda, torch.cuda.memory):
        monkeypatch.delattr(module, "get_allocator_backend")
    with pytest.raises(AttributeError, match="get_allocator_backend"), openreg.as_cuda():
        pass
    assert not is_on()


def test_a_generator_is_copied_in_the_mode():
    with openreg.as_cuda():
        generator = torch.Generator("cuda:1").manual_seed(3)
        twin = copy.deepcopy(generator)
        assert twin.device == torch.device("cuda:1")
        assert torch.equal(twin.get_state(), generator.get_state())


@pytest.mark.skipif(torch.version.cuda is None, reason="a CPU build of torch has no such names")
def test_a_binding_that_torch_has_dropped_is_an_error_and_changes_nothing(monkeypatch):
    monkeypatch.delattr(torch._C, "_cuda_emptyCache")
    with pytest.raises(AttributeError, match="_cuda_emptyCache"), openreg.as_cuda():
        pass
    assert not is_on()

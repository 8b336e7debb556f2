"""The generator of CUDA's rules, and the kernel that applies them."""

import pytest
import torch
from codegen import cuda_rules, rule_table
from torch.nn import functional as F

import openreg


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("ops: [mm], temporary: [1]", "no field `temporary`. Is 'temporaries' meant"),
        ("ops: [mm], temporaries: bytesOf(self)", "is not of type list"),
        ("ops: [mm], needs: float9", "no feature called 'float9'"),
        ("ops: [mm], tf32: [self, mat3]", "no argument mat3"),
        ("ops: [index], asserts: [x], when: self.dim() > 1", "does not go with `asserts`"),
        ("ops: [relu6], missing: true", "made of other operators"),
    ],
)
def test_a_mistake_is_named(monkeypatch, tmp_path, request, row, cause):
    (tmp_path / "new.yaml").write_text(f"- {{{row}, why: x}}")
    monkeypatch.setattr(cuda_rules, "FOLDER", tmp_path)
    cuda_rules.rows.cache_clear()
    request.addfinalizer(cuda_rules.rows.cache_clear)
    with pytest.raises(rule_table.TableError, match=f"new.yaml:1: .*{cause}"):
        cuda_rules.source()


@pytest.mark.needs("cuda_mode")
def test_a_result_is_laid_out_as_cudas_in_its_own_memory():
    images = torch.randn(2, 3, 8, 8).contiguous(memory_format=torch.channels_last)
    expected = F.pad(images, (1, 1, 1, 1), "reflect")
    on_device = images.to("openreg")
    assert F.pad(on_device, (1, 1, 1, 1), "reflect").stride() == expected.stride()
    with openreg.as_cuda():
        torch.cuda.reset_peak_memory_stats()
        padded = F.pad(on_device, (1, 1, 1, 1), "reflect")
        assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated()
    assert padded.is_contiguous()
    assert torch.equal(padded.cpu(), expected)


@pytest.mark.needs("cuda_mode")
def test_a_programs_own_kernel_is_not_held_to_the_rules_and_may_go_at_any_time():
    x = torch.ones(2, dtype=torch.long, device="openreg")
    library = torch.library.Library("aten", "IMPL")
    library.impl("dot", lambda a, b: (a * b).sum() + 1, "PrivateUse1")
    with openreg.as_cuda():
        assert x.dot(x).item() == 3
        library._destroy()
        assert x.float().dot(x.float()).item() == 2

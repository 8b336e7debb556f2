import pytest

from openreg._integrations.fallback_report import format_report


@pytest.mark.needs("kernels")
def test_it_lists_only_what_can_be_added():
    operators = ["aten::add.Tensor", "torchvision::nms", "aten::sub.out", "aten::sub.Tensor"]
    report = format_report({op: [1, 1, 1] for op in operators})
    assert report.endswith("\nstructured:\n  - sub.out")
    assert "add.Tensor has a kernel" in report and "torchvision::nms is not ATen's" in report
    assert "no operator fell back" in format_report({})

import torch


def test_the_same_operators_are_cast_as_on_cuda():
    def cast_by(key):
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
        names = torch._C._dispatch_get_all_op_names()
        return {name for name in names if name.startswith("aten::") and has_kernel(name, key)}

    ours, cudas = cast_by("AutocastPrivateUse1"), cast_by("AutocastCUDA")
    assert ours == {name for name in cudas if "cudnn" not in name and "miopen" not in name}

"""What CUDA's kernels and libraries take from the allocator while they run."""

import pytest

CUBLAS = 8_519_680


@pytest.mark.parametrize(
    ("card", "setting", "size"),
    [
        ("a10g", {}, CUBLAS),  # As pytorch/pytorch#95668 reports.
        ("h100", {}, 32 * 2**20),
        ("h100", {"CUBLAS_WORKSPACE_CONFIG": ":16:8"}, 128 * 2**10),
    ],
)
def test_cublas_keeps_its_workspace_if_asked(on_card, card, setting, size):
    code = f"""
        import openreg
        with openreg.no_leaks():
            torch.nn.Linear(1, 1, device=D)(torch.ones(1, 1, device=D))
            assert torch.openreg.memory_allocated() == {size}
    """
    on_card(card, code, env={"TORCH_CUBLAS_WORKSPACE_CACHE": "1", **setting})


def test_kernels_take_cudas_temporaries(on_card):
    code = f"""
        from torch.nn import functional as F

        def extra(call):
            torch.openreg.empty_cache()
            torch.openreg.reset_peak_memory_stats()
            kept = call()
            return torch.openreg.max_memory_allocated() - torch.openreg.memory_allocated()

        x, long = torch.ones(256, 256, device=D), torch.ones(8, 8192, device=D)
        half = x.half()
        assert extra(lambda: x @ x) == (0 if torch.__version__ < "2.16" else {CUBLAS})
        assert extra(lambda: x.softmax(1)) == 0
        assert extra(lambda: x.T.softmax(1)) == x.nbytes
        assert extra(lambda: x * half) == 0
        assert extra(x.sort) == 0
        assert extra(long.sort) == 5 * long.nbytes
        images, weight = x.view(4, 16, 32, 32), torch.ones(16, 16, 3, 3, device=D)
        assert extra(lambda: F.conv2d(images, weight, padding=1)) == 2 * x.nbytes + weight.nbytes
    """
    on_card("a100", code)

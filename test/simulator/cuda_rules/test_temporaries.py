"""What CUDA's kernels and libraries take from the allocator while they run."""

import pytest
import torch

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


@pytest.mark.needs("cuda_mode")
@pytest.mark.skipif(
    not hasattr(torch.backends.cuda, "cublas_workspace_size"), reason="this torch cannot set it"
)
def test_a_program_sets_the_size_of_the_workspace(on_card):
    code = f"""
        import openreg
        blas = torch.backends.cuda

        def kept_after_a_product():
            x = torch.ones(2, 2, device="cuda")
            x @ x
            del x
            return torch.cuda.memory_allocated()

        with openreg.as_cuda():
            assert blas.cublas_workspace_size() == {CUBLAS}
            assert blas.cublaslt_workspace_size() == 2**20
            assert blas.cublas_workspace_size(0) == kept_after_a_product() == 0
            assert blas.cublas_workspace_size(4096) == kept_after_a_product() == 4096
            assert blas.cublas_workspace_size(8192) == kept_after_a_product() == 8192
            assert blas.cublaslt_workspace_size(512) == 512
            for bad in (-1, 1.5):
                with pytest.raises(RuntimeError, match="cublas workspace size must be"):
                    blas.cublas_workspace_size(bad)
            assert blas.cublas_workspace_size() == 8192
        with openreg.as_cuda():
            assert kept_after_a_product() == {CUBLAS}
    """
    on_card("a10g", code, env={"TORCH_CUBLAS_WORKSPACE_CACHE": "1"})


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
        assert extra(x.sort) == 256 * 8  # One row of positions.
        assert extra(long.sort) == pytest.approx(5 * long.nbytes + 817_664, rel=0.01)  # And cub's.
        images, weight = x.view(4, 16, 32, 32), torch.ones(16, 16, 3, 3, device=D)
        assert extra(lambda: F.conv2d(images, weight, padding=1)) == 2 * x.nbytes + weight.nbytes
    """
    on_card("a100", code)


@pytest.mark.needs("cuda_mode")
def test_steps_that_only_the_cpu_takes_are_not_counted(on_card):
    code = """
        import openreg
        from torch.nn import functional as F

        def peak(call):
            before = torch.cuda.memory_allocated()
            torch.cuda.reset_peak_memory_stats()
            return call(), torch.cuda.max_memory_allocated() - before

        torch.manual_seed(0)
        counts, rows = torch.randint(1, 9, (4096,)), torch.randn(256, 256, requires_grad=True)
        volumes, weight = torch.randn(1, 64, 4, 4, 4), torch.randn(64, 2, 1, 1, 1)
        torch.backends.cudnn.allow_tf32 = False
        with openreg.as_cuda():
            result, size = peak(counts.cuda().reciprocal)
            assert_close(result.cpu(), counts.reciprocal())
            assert size == result.nbytes

            leaf = rows.cuda()
            limited, ones = leaf.renorm(2, 0, 1), torch.ones_like(leaf)
            (result,), size = peak(lambda: torch.autograd.grad(limited, leaf, ones))
            expected = torch.autograd.grad(rows.renorm(2, 0, 1), rows, ones.cpu())[0]
            assert_close(result.cpu(), expected)
            assert size == pytest.approx(4 * rows.nbytes, rel=0.01)
            assert leaf.sum(0, dtype=torch.double).dtype == torch.double

            result = F.conv_transpose3d(volumes.cuda(), weight.cuda())
            assert_close(result.cpu(), F.conv_transpose3d(volumes, weight))
            assert result.untyped_storage().nbytes() == result.nbytes
    """
    on_card("a100", code)

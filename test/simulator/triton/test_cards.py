"""What a card adds: the real compiler, its numbers, its descriptors and its capacity."""

import textwrap

import pytest

START = """
import openreg, pytest, torch, triton, triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor
torch.set_default_device("openreg")
"""


@pytest.fixture
def run(on_card, tmp_path):
    """Triton reads a kernel's source from its file."""

    def run_file(card, code):
        (path := tmp_path / "program.py").write_text(START + textwrap.dedent(code))
        on_card(card, f"import runpy; runpy.run_path({str(path)!r})")

    return run_file


def test_an_a100(run):
    run(
        "a100",
        """
        @triton.jit
        def fused(x, out):
            tl.store(out, tl.load(x) * tl.load(x + 1) - 1)

        x, out = torch.tensor([1 + 2**-13, 1 - 2**-13]), torch.zeros(1)
        kernel = fused[(1,)](x, out, enable_fp_fusion=True)
        assert out.item() == -(2**-26)
        assert "fma.rn.f32" in kernel.asm["ptx"] and "tt.func" in kernel.asm["ttgir"]
        assert kernel.asm["cubin"].startswith(b"\\x7fELF") and 0 < kernel.n_regs < 32
        assert "Fma.F32" in kernel.run.disassemble()
        fused[(1,)](x, out, enable_fp_fusion=False)
        assert out.item() == 0

        @triton.jit
        def narrow(x, MODIFIER: tl.constexpr):
            i = x + tl.arange(0, 2)
            value = tl.load(i, cache_modifier=MODIFIER, eviction_policy="evict_last")
            tl.store(i, value.to(tl.float8e5).to(tl.float32))

        narrow[(1,)](x := torch.tensor([1e6, 1.125]), "")
        assert x.tolist() == [float("inf"), 1.25]
        with pytest.raises(triton.runtime.errors.PTXASError):
            narrow[(1,)](x, ".cg")

        @triton.jit
        def barrier(count, n):
            tl.atomic_add(count, 1)
            while tl.atomic_add(count, 0) < n:
                pass

        held = 2 * 108  # Programs of 1,024 threads.
        count = torch.zeros(1, dtype=torch.int32)
        barrier[(held,)](count, held, num_warps=32, launch_cooperative_grid=True)
        assert count.item() == held
        with pytest.raises(RuntimeError, match="too many blocks in cooperative launch"):
            barrier[(held + 1,)](count, 0, num_warps=32, launch_cooperative_grid=True)
        barrier[(4000,)](count.zero_(), held, num_warps=32)  # It waits only for those that fit.
        assert count.item() == 4000

        @triton.jit
        def read_often(x, out):
            total = 0
            for _ in range(1000):
                total += tl.load(x, volatile=True)
            tl.store(out + tl.program_id(0), total)

        read_often[(300,)](count, out := torch.zeros(300), num_warps=32)  # It only seems to wait.
        assert out.tolist() == [4e6] * 300
        barrier[(held + 1,)](count.zero_(), held + 1, num_warps=32)
        with pytest.raises(RuntimeError, match="card holds 216 of the launch's 217 programs"):
            torch.openreg.synchronize()
        """,
    )


def test_descriptors_on_an_h100(run):
    run(
        "h100",
        """
        @triton.jit
        def copy(source, target, stride, column):
            d = tl.make_tensor_descriptor(source, [2, 12, 16], [320, stride, 1], [1, 16, 16])
            for expert in range(2):
                target.atomic_add([0, 0], d.load([expert, 0, column]).reshape(16, 16))

        source, out = torch.randn(2, 16, 20), torch.zeros(16, 16)
        target = TensorDescriptor.from_tensor(out, [16, 16])
        with pytest.raises(RuntimeError, match="allocator"):
            copy[(1,)](source, target, 20, 4)
        triton.set_allocator(lambda size, *rest: torch.empty(size, dtype=torch.int8))
        with openreg.sanitize():
            copy[(1,)](source, target, 20, 4)
            expected = torch.nn.functional.pad(source[:, :12, 4:16].sum(0), (0, 4, 0, 4))
            assert torch.equal(out, expected)
            for wrong, what in (((17, 4), "stride"), ((20, 3), "offset")):
                with pytest.raises(openreg.HazardError, match=f"misaligned-descriptor: .*{what}"):
                    copy[(1,)](source, target, *wrong)
            with pytest.raises(openreg.HazardError, match="misaligned-descriptor: .*base"):
                copy[(1,)](source.flatten()[1:], target, 20, 4)
        """,
    )

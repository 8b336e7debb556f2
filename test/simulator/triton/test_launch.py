"""What a launch refuses, and how it joins streams, graphs, the profiler and the compiler."""

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close

import openreg
from openreg._testing import hold


@triton.jit
def scale(x, out, n, factor, BLOCK: tl.constexpr = 64):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, factor * tl.load(x + i, i < n), i < n)


def scaled(x, factor=2.0):
    out = torch.empty_like(x)
    scale[(triton.cdiv(x.numel(), 64),)](x, out, x.numel(), factor)
    return out


def ones(count, device="openreg"):
    return torch.ones(count, device=device)


def test_a_tensor_must_be_on_the_current_device_or_pinned_or_empty():
    for x in (ones(4, "cpu"), ones(4, "openreg:1")):
        with pytest.raises(
            ValueError, match=r"Pointer argument \(at 0\) cannot be accessed from Triton"
        ):
            scaled(x)
    with torch.openreg.device(1):
        assert scaled(ones(4, "openreg:1")).sum() == 8
    out = ones(4)
    scale[(1,)](ones(4, "cpu").pin_memory(), out, 4, 3.0)
    scale[(1,)](ones(0, "cpu"), out, 0, 3.0)
    assert out.sum() == 12


def test_the_limits_of_a_grid():
    x = ones(4)
    scale[(1, 65535)](x, x, 0, 2.0, 1)
    scale[(0, 65536)](x, x, 4, 2.0, 1)
    for grid in ((1, 65536), (1, 1, 65536), (2**31,)):
        with pytest.raises(RuntimeError, match=r"Triton Error \[CUDA\]: invalid argument"):
            scale[grid](x, x, 4, 2.0, 1)
    assert x.sum() == 4


@triton.jit
def poke(x, offset, WITH_HOST: tl.constexpr = False):
    tl.store((offset.to(tl.pointer_type(tl.float32)) if WITH_HOST else x + offset), 5)


def test_a_wild_pointer_is_a_device_error_and_harms_nothing():
    x, host = ones(4), ones(4, "cpu")
    poke[(1,)](x, 7)  # As on a GPU, the allocator's padding takes it.
    torch.openreg.synchronize()
    for arguments in ((2**40,), (-(2**60) - 2**40,), (host.data_ptr(), True)):
        poke[(1,)](x, *arguments)
        with pytest.raises(RuntimeError, match="illegal memory access"):
            torch.openreg.synchronize()
    assert host.sum() == 4


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("tl.store(x + n * 2**30, 1)", "an illegal memory access was encountered"),
        ("tl.store((x.to(tl.int64) + n % 4).to(x.dtype), 1)", "misaligned address"),
        ("tl.device_assert(n < 0, 'n is negative')", "Assertion `n is negative` failed"),
    ],
)
def test_in_cuda_mode_a_failure_is_deferred_and_sticks(run_python, body, text):
    result = run_python(f"""
        import pytest, torch, triton, triton.language as tl, openreg
        @triton.jit
        def kernel(x, n):
            if n > 0:
                {body}
        with openreg.as_cuda():
            x = torch.ones(4, device="cuda")
            kernel[(1,)](x, 0, debug=True)
            torch.cuda.synchronize()
            kernel[(1,)](x, 2**31 + 2, debug=True)
            for _ in range(2):
                with pytest.raises(torch.AcceleratorError) as caught:
                    x.cpu()
            print(caught.value)
    """)
    assert text in result.stdout
    assert "kernel's program (0, 0, 0)" in result.stdout and "script.py:6" in result.stdout


def test_waiting_for_ever_times_out(monkeypatch):
    monkeypatch.setenv("OPENREG_KERNEL_TIMEOUT", "0.2")

    @triton.jit
    def wait(flag):
        while tl.atomic_cas(flag, 0, 1) != 0:
            pass

    wait[(2,)](ones(1).int() - 1)
    with pytest.raises(RuntimeError, match=r"(?s)timed out.*program \(1, 0, 0\)"):
        torch.openreg.synchronize()


def test_inline_ptx_that_cannot_run_names_its_line():
    @triton.jit
    def kernel(x):
        tl.store(x, tl.inline_asm_elementwise("activemask.b32 $0;", "=r", [], tl.int32, True, 1))

    line = kernel.fn.__code__.co_firstlineno + 2
    with pytest.raises(
        NotImplementedError, match=f"test_launch.py:{line}: .* PTX instruction `activemask.b32`"
    ):
        kernel[(1,)](ones(1))


def test_a_kernel_waits_its_turn_on_the_current_stream():
    x, stream = ones(100), torch.openreg.Stream()
    out = torch.zeros_like(x)
    with torch.openreg.stream(stream), hold(stream):
        scale[(2,)](x, out, 100, 2.0)
        with torch.openreg.stream(torch.openreg.default_stream()):
            assert out.sum() == 0
    stream.synchronize()
    assert out.sum() == 200


@pytest.mark.needs("graph")
def test_a_graph_replays_a_kernel_and_the_sanitizer_checks_the_replay():
    with openreg.sanitize():
        x, graph = ones(100), torch.openreg.Graph()
        with torch.openreg.graph(graph):
            out = scaled(scaled(x) + 1)
        x.fill_(3)
        graph.replay()
        assert out.sum() == 1400
        with torch.openreg.graph(graph := torch.openreg.Graph()):
            scale[(2,)](x, out, 101, 2.0)
        with pytest.raises(openreg.HazardError, match="out-of-bounds"):
            graph.replay()


@pytest.mark.needs("profiler")
def test_the_profiler_sees_a_kernel():
    x = ones(100)
    with torch.profiler.profile() as profile:
        scaled(x)
    assert "kernel: scale" in {event.name for event in profile.events()}


def test_autotuning_takes_the_first_configuration_that_compiles():
    @triton.autotune([triton.Config({"BLOCK": n}) for n in (2, 8, 4)], [], reset_to_zero=["out"])
    @triton.heuristics({"STEP": lambda arguments: arguments["BLOCK"] * 10})
    @triton.jit
    def kernel(out, BLOCK: tl.constexpr, STEP: tl.constexpr):
        tl.static_assert(BLOCK > 2)
        tl.atomic_add(out, STEP)

    out = ones(1)
    kernel[(1,)](out)
    assert out.item() == 80


def test_a_card_has_its_shared_memory_and_its_tf32(run_python):
    code = """
        import pytest, torch, triton, triton.language as tl, openreg
        @triton.jit
        def square(x, out, count, N: tl.constexpr, HOW: tl.constexpr = None):
            i = tl.arange(0, N)[:, None] * N + tl.arange(0, N)
            total = tl.zeros((N, N), tl.float32)
            for k in range(count):
                total = tl.dot(tl.load(x + i + k), tl.load(x + i - k), total, HOW)
            tl.store(out + i, total)

        x = torch.full((16, 16), 1 + 2**-11, device="openreg")
        out = torch.empty_like(x)
        for how, factor in ((None, 1), ("ieee", 1 + 2**-11)):
            square[(1,)](x, out, 1, 16, how)
            assert out[0, 0].item() == pytest.approx(16 * factor**2, rel=1e-6)
        with pytest.raises(triton.OutOfResources, match="Hardware limit: 101376"):
            square[(1,)](x, out, 0, 128, num_warps=8)
    """
    run_python(code, env={"OPENREG_GPU": "rtx4090"})


def test_compiling_for_a_real_target_still_gives_ptx():
    from triton.backends.compiler import GPUTarget

    @triton.jit
    def kernel(x):
        tl.store(x, 1)

    source = triton.compiler.ASTSource(kernel, {"x": "*fp32"})
    assert "st.global" in triton.compile(source, GPUTarget("cuda", 80, 32)).asm["ptx"]


@pytest.mark.needs("inductor")
@pytest.mark.parametrize("device", ["openreg", "cuda"])
def test_kernels_and_triton_ops_inside_compiled_code(run_python, device):
    run_python(f"""
        import contextlib, torch, triton, triton.language as tl, openreg
        stack = contextlib.ExitStack()
        if "{device}" == "cuda":
            stack.enter_context(openreg.as_cuda())

        @triton.jit
        def twice(x):
            return 2 * x

        @triton.autotune([triton.Config({{"BLOCK": n}}) for n in (8, 32)], key=[])
        @triton.jit
        def add_twice(x, out, n, BLOCK: tl.constexpr):
            i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + i, twice(tl.load(x + i, i < n)), i < n)

        def direct(x, wrap=lambda kernel: kernel):
            out = torch.empty_like(x)
            n = x.numel()
            wrap(add_twice)[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, out, n)
            return out

        @torch.library.triton_op("test::twice", mutates_args=())
        def operator(x: torch.Tensor) -> torch.Tensor:
            return direct(x, torch.library.wrap_triton)

        operator.register_autograd(lambda ctx, gradient: operator(gradient.contiguous()))

        def model(x):
            return operator(x.sin()) + direct(x.detach() + 1)

        with openreg.sanitize():
            for function in (model, torch.compile(model, fullgraph=True, dynamic=True)):
                for size in (50, 21):
                    x = torch.randn(size, device="{device}", requires_grad=True)
                    out = function(x)
                    torch.testing.assert_close(out, 2 * (x.sin() + x + 1))
                    torch.testing.assert_close(torch.autograd.grad(out.sum(), x)[0], 2 * x.cos())
    """)


@pytest.mark.needs("library")
def test_a_custom_op_has_a_triton_backend():
    from openreg.library import CustomOp, KernelBackend

    class Double(CustomOp):
        backends = (KernelBackend.triton,)

        @staticmethod
        def reference(x):
            return 2 * x

        @staticmethod
        def forward(ctx, x):
            assert ctx.backend is KernelBackend.triton
            return scaled(x)

    assert Double.check(torch.randn(70)) == [KernelBackend.triton]
    with openreg.as_cuda():
        assert_close(Double.run(ones(3, "cuda"), backend="triton"), 2 * ones(3, "cuda"))


@pytest.mark.needs("fit")
def test_a_dry_run_skips_a_large_kernel(python, tmp_path):
    (tmp_path / "script.py").write_text(
        "import torch, triton, triton.language as tl\n"
        "@triton.jit\n"
        "def fill(x):\n"
        "    tl.store(x + tl.program_id(0).to(tl.int64) * 16, 1)\n"
        "fill[(2**30,)](torch.empty(2**34, device='cuda'))\n"
    )
    result = python("-m", "openreg", "fit", "--gpu", "h100", "script.py", cwd=tmp_path)
    assert "It needs 64.5 GiB" in result.stdout


def test_a_loop_may_carry_attributes_of_llvms():
    @triton.jit
    def count(x, n):
        for i in tl.range(0, n, disable_licm=True):
            tl.store(x + i, i)

    count[(1,)](x := ones(3), 3)
    assert x.tolist() == [0, 1, 2]


def test_a_tensor_that_is_not_used_may_be_on_another_device():
    @triton.jit
    def first_only(x, unused):
        tl.store(x, 5)

    first_only[(1,)](x := ones(1), ones(1).to("openreg:1"))
    assert x.item() == 5

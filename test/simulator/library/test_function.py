import threading

import pytest
import torch

from openreg.library import CustomOp, KernelBackend, call_counts, reset_call_counts, save_if_needed

CPU, OPENREG, TORCH = KernelBackend.cpu, KernelBackend.openreg, KernelBackend.torch


class Gate(CustomOp):
    backends = (OPENREG, "cuda")

    @staticmethod
    def reference(x, y, *, scale=1.0):
        return scale * x * y.sigmoid()

    @staticmethod
    def forward(ctx, x, y, scale):
        assert ctx.backend is OPENREG
        gate = 1 / (1 + (-y).exp())
        save_if_needed(ctx, x, gate)
        ctx.scale = scale
        return scale * x * gate

    @staticmethod
    def backward(ctx, grad):
        x, gate = ctx.saved_tensors
        return ctx.scale * grad * gate, ctx.scale * grad * x * gate * (1 - gate), None


@pytest.fixture(autouse=True)
def fresh():
    reset_call_counts()
    torch.compiler.reset()


def observe(function, device):
    torch.manual_seed(0)
    leaves = [torch.randn(5).to(device).requires_grad_() for _ in range(2)]
    result = function(*leaves)
    return [t.cpu() for t in (result, *torch.autograd.grad(result.sum(), leaves))]


@pytest.mark.needs("inductor")
@pytest.mark.parametrize("compiler", [None, "aot_eager", "inductor"])
@pytest.mark.parametrize(
    ("device", "asked", "ran"),
    [("openreg", None, OPENREG), ("cpu", None, TORCH), ("openreg", "torch", TORCH)],
)
def test_the_backend_follows_the_device(device, asked, ran, compiler):
    def function(x, y):
        return Gate.run(scale=2.0, y=y, backend=asked, x=x)

    if compiler:
        function = torch.compile(function, backend=compiler, fullgraph=True)
    expected = observe(lambda x, y: Gate.reference(x, y, scale=2.0), "cpu")
    for _ in range(3):
        torch.testing.assert_close(observe(function, device), expected)
    assert call_counts() == {(Gate, ran): 3}


def test_it_compiles_under_checkpointing():
    def function(x, y):
        return torch.utils.checkpoint.checkpoint(Gate.run, x, y, use_reentrant=False)

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(observe(compiled, "openreg"), observe(Gate.reference, "cpu"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: Gate.run(x.cpu(), x.cpu(), backend=OPENREG), RuntimeError, "inputs are on cpu"),
        (lambda x: Gate.run(x.cpu(), x.cpu(), backend=CPU), NotImplementedError, "no kernel"),
        (lambda x: Gate.run(x, x, backend="cuda"), RuntimeError, "not available|takes cuda"),
        (lambda x: Gate.run(x, x, backend="tpu"), ValueError, "There are: torch, cpu"),
        (lambda x: Gate.run(x, x.cpu()), RuntimeError, "Expected all tensors to be on the same"),
        (Gate.run, TypeError, "missing a required argument: 'y'"),
        (lambda x: Gate.run(x, x, 2.0), TypeError, "too many positional"),
        (lambda x: Gate.run(x, x, x=x), TypeError, "multiple values"),
        (lambda x: Gate.run(x, x, scael=2), TypeError, "unexpected keyword"),
        (CustomOp.run, NotImplementedError, "no `reference`"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(2, device="openreg"))
    assert not call_counts()


def test_forward_must_take_the_references_parameters():
    with pytest.raises(TypeError, match=r"must take \(ctx, x, y, scale\)"):

        class Swapped(Gate):
            @staticmethod
            def forward(ctx, y, x, scale): ...


def test_a_vendor_adds_a_backend():
    class Named(CustomOp):
        @staticmethod
        def reference(x):
            return x + len("torch")

        @staticmethod
        def forward(ctx, x):
            return x + len(ctx.backend.name)

    installed = []
    acme = KernelBackend("acme", "openreg", is_available=lambda: bool(installed))
    x = torch.zeros((), device="openreg")
    with pytest.raises(RuntimeError, match="not available"):
        Named.run(x, backend=KernelBackend.acme)
    installed.append(True)
    assert [Named.run(x, backend=acme), Named.apply(x), Named.run(x.cpu())] == [4, 7, 3]
    with pytest.raises(ValueError, match="taken"):
        KernelBackend("acme", "cpu")


def test_counts_are_thread_safe():
    x = torch.ones(1)
    threads = [
        threading.Thread(target=lambda: [Gate.run(x, x) for _ in range(500)]) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert call_counts()[Gate, TORCH] == 2000


@pytest.mark.parametrize("needed", [False, True])
def test_tensors_are_saved_only_for_a_gradient(needed):
    contexts = []

    class Keeps(Gate):
        @staticmethod
        def forward(ctx, x, y, scale):
            save_if_needed(ctx, x)
            contexts.append(len(ctx.to_save or ()))
            return x + y

    x = torch.ones(2, device="openreg")
    Keeps.run(x, x.clone().requires_grad_(needed))
    assert contexts == [needed]


def test_check_passes_a_right_kernel():
    x = torch.randn(4, 6)
    assert OPENREG in Gate.check(x[:, ::2], x[:, 3:], scale=3.0)
    assert not x.requires_grad and not call_counts()


def test_check_finds_a_wrong_value_or_gradient():
    class WrongValue(Gate):
        @staticmethod
        def forward(ctx, x, y, scale):
            return Gate.forward(ctx, x, y, 1.0)

    class WrongGradient(Gate):
        @staticmethod
        def backward(ctx, grad):
            return Gate.backward(ctx, grad)[0], *Gate.backward(ctx, torch.ones_like(grad))[1:]

    x = torch.randn(4)
    with pytest.raises(AssertionError, match=r"openreg backend of WrongValue .* output 0"):
        WrongValue.check(x, x, scale=2.0)
    with pytest.raises(AssertionError, match="gradient of 'y'"):
        WrongGradient.check(x, x)


@pytest.mark.parametrize(
    ("kernel", "name"),
    [(lambda x, out: out.copy_(x * 3), "out"), (lambda x, out: out.copy_(x.mul_(2)), "x")],
)
def test_check_finds_a_wrong_write(kernel, name):
    class Double(CustomOp):
        @staticmethod
        def reference(x, out):
            out.copy_(x * 2)

        @staticmethod
        def forward(ctx, x, out):
            kernel(x, out)

    with pytest.raises(AssertionError, match=f"what it leaves in '{name}'"):
        Double.check(torch.ones(2), torch.zeros(2))


def test_check_finds_that_a_list_gets_no_gradient():
    class Scale(CustomOp):
        @staticmethod
        def reference(x, factors):
            return x * factors[0]

        @staticmethod
        def forward(ctx, x, factors):
            ctx.factor = factors[0]
            return x * factors[0]

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.factor, None

    assert OPENREG in Scale.check(torch.randn(2), [torch.randn(2)])
    x, factor = (torch.randn(2, requires_grad=True) for _ in range(2))
    with pytest.raises(AssertionError, match=r"gradient of 'factors\[0\]'"):
        Scale.check(x, [factor])


@pytest.mark.parametrize("device", ["cpu", "openreg"])
def test_it_passes_opcheck_as_an_operator(device):
    with torch.library._scoped_library("test_function", "FRAGMENT") as library:
        library.define("gate(Tensor x, Tensor y) -> Tensor")
        library.impl("gate", Gate.run, "CompositeImplicitAutograd")
        leaves = tuple(torch.randn(3, device=device, requires_grad=True) for _ in range(2))
        results = torch.library.opcheck(torch.ops.test_function.gate.default, leaves)
    assert set(results.values()) == {"SUCCESS"}

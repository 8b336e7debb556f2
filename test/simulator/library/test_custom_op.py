import functools
import inspect
import runpy

import pytest
import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from openreg.library import custom_op

DEVICES = ["cpu", "openreg"]


@custom_op(
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs[:2]),
    backward=lambda ctx, grad: (*(grad * t for t in reversed(ctx.saved_tensors)), None),
)
def product(x: Tensor, y: Tensor, offset: float = 1.0) -> Tensor:
    """Multiplies."""
    return x * y + offset


@custom_op(mutates_args=["x"])
def double_(x: Tensor) -> None:
    x.mul_(2)


@custom_op
def both(n: int, a: "Tensor", b: "Tensor", *, c: float = 0) -> "tuple[Tensor, Tensor]":
    return a + n, b + c


@custom_op(fake=["b"], device_types="cpu")
def second(a: Tensor, b: Tensor) -> Tensor:
    return b + a.sum()


@custom_op(name="test_named::total", schema="(Tensor x) -> Tensor", fake=lambda x: x.new_empty(()))
def total(x):
    return x.sum()


@pytest.mark.parametrize("device", DEVICES)
def test_each_route_passes_opcheck(device):
    a, b = torch.randn(2, 3, device=device), torch.randn(5, device=device).double()
    leaves = [torch.randn(3, 2, device=device).t().requires_grad_() for _ in range(2)]
    for op, arguments in [
        (product, leaves),
        (double_, [a]),
        (both, [1, a, b]),
        (second, [a, b]),
        (total, [a]),
    ]:
        assert set(torch.library.opcheck(op, tuple(arguments)).values()) == {"SUCCESS"}


def test_values_and_gradients():
    x, y = torch.randn(2, 3)
    leaves = [t.to("openreg").requires_grad_() for t in (x, y)]
    result = product(*leaves, offset=2.0)
    observed = [result, *torch.autograd.grad(result.sum(), leaves)]
    torch.testing.assert_close(observed, [x * y + 2, y, x], check_device=False)


def test_it_looks_like_the_function():
    assert (product.__name__, product.__doc__) == ("product", "Multiplies.")
    assert list(inspect.signature(product).parameters) == ["x", "y", "offset"]
    assert product._opoverload is torch.ops.test_custom_op.product.default


SOURCE = """
import torch, openreg.library
@openreg.library.custom_op
def {}(x: torch.Tensor) -> torch.Tensor:
    return x + 1
"""


@pytest.mark.parametrize(
    ("stem", "function", "name"),
    [
        ("2 my-kernels.v1", "f", "_2_my_kernels_v1::f"),
        ("__init__", "f", "init::f"),
        ("import", "f", "import_::f"),
        ("aten", "f", "aten_::f"),
        ("load_library", "name", "load_library_::name_op"),
        ("größe", "f", "gr__e::f"),
    ],
)
def test_the_default_name_is_valid(stem, function, name, tmp_path):
    path = tmp_path / f"{stem}.py"
    path.write_text(SOURCE.format(function))
    op = runpy.run_path(str(path))[function]
    assert op._opoverload.name() == name
    traced = make_fx(lambda x: -op(x))(torch.ones(()))  # Python code that spells out the name.
    assert traced(torch.ones(())) == -2


def test_a_function_without_a_file():
    scope = {}
    exec(SOURCE.format("typed_in"), scope)
    assert scope["typed_in"]._opoverload.name() == "openreg_ops::typed_in"


def test_two_files_of_one_name_do_not_replace_each_other(tmp_path):
    paths = [tmp_path / folder / "twin.py" for folder in "ab"]
    for path in paths:
        path.parent.mkdir()
        path.write_text(SOURCE.format("f"))
    runpy.run_path(str(paths[0]))
    op = runpy.run_path(str(paths[0]))["f"]  # A reload is fine.
    with pytest.raises(ValueError, match="Pass another `name`"):
        runpy.run_path(str(paths[1]))
    assert op(torch.ones(())) == 2


def test_fakes_of_lists_and_optional_tensors():
    @custom_op(fake=["b", "a"])
    def swapped(a: Tensor, b: Tensor) -> list[Tensor]:
        return [b.clone(), a.clone()]

    @custom_op
    def either(a: Tensor | None, b: Tensor | None = None) -> Tensor:
        return (b if a is None else a).clone()

    with FakeTensorMode():
        a, b = torch.empty(1), torch.empty(2)
        assert [len(t) for t in (*swapped(a, b), either(a, b), either(None, b))] == [2, 1, 1, 2]


def one(x: Tensor, n: int) -> Tensor: ...
def two(x: Tensor, n: int) -> tuple[Tensor, Tensor]: ...
def number(x: Tensor) -> int: ...


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (one, {"fake": ["y"]}, ValueError, "no parameter 'y'. It has: x, n"),
        (one, {"fake": ["n"]}, TypeError, "'n' is int, not a tensor. Pass `fake=`"),
        (one, {"fake": "x"}, TypeError, "a list of parameter names"),
        (two, {"fake": ["x"]}, ValueError, "one name for each output"),
        (two, {}, ValueError, "only 1 tensor input.*Pass `fake=`"),
        (number, {}, TypeError, "returns int.*Pass `fake=`"),
        (one, {"name": "plain"}, ValueError, "namespace::name"),
        (one, {"setup_context": print}, ValueError, "`backward`, which is missing"),
        (one, {"backward": print, "mutates_args": ["x"]}, ValueError, "writes to an argument"),
    ],
)
def test_a_mistake_fails_at_decoration(function, options, error, message):
    with pytest.raises(error, match=message):
        custom_op(**options)(function)
    assert not hasattr(torch.ops.test_custom_op, function.__name__)


def test_opcheck_finds_autograd_in_a_devices_kernel():
    x = torch.ones(2, device="openreg", requires_grad=True)
    with torch.library._scoped_library("test_opcheck", "FRAGMENT") as library:
        for name, kernel in (("hidden", lambda x: x.sin()), ("honest", lambda x: x.detach().sin())):
            library.define(f"{name}(Tensor x) -> Tensor")
            library.impl(name, kernel, "PrivateUse1")
        check = functools.partial(torch.library.opcheck, test_utils="test_autograd_registration")
        check(torch.ops.test_opcheck.honest.default, (x,))
        with pytest.raises(Exception, match="has no autograd kernel"):
            check(torch.ops.test_opcheck.hidden.default, (x,))

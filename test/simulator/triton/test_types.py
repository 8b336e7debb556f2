"""Every dtype, rounded and wrapped as torch does it."""

import operator
import random

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]


@triton.jit
def apply_kernel(x, y, out, n, FUNCTION: tl.constexpr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + i, FUNCTION(tl.load(x + i, i < n), tl.load(y + i, i < n)), i < n)


def apply(function, x, y=None, dtype=None):
    out = torch.empty(x.shape, dtype=dtype or x.dtype, device="openreg")
    x, y = x.to("openreg"), (x if y is None else y).to("openreg")
    apply_kernel[(triton.cdiv(len(x), 256),)](x, y, out, len(x), function)
    return out.cpu()


def kernel_of(tmp_path, expression):
    """Triton reads a function's source from its file."""
    path = tmp_path / f"kernel_{len(list(tmp_path.iterdir()))}.py"
    path.write_text(f"@triton.jit\ndef function(x, y):\n    return {expression}\n")
    names = {"triton": triton, "tl": tl, "libdevice": libdevice, "__name__": path.stem}
    exec(compile(path.read_text(), path, "exec"), names)
    return names["function"]


def same(actual, expected):
    torch.testing.assert_close(actual.double(), expected.double(), rtol=0, atol=0, equal_nan=True)


def every_value(dtype):
    bits = {1: torch.int8, 2: torch.int16}[dtype.itemsize]
    return torch.arange(256**dtype.itemsize).to(bits).view(dtype)


@triton.jit
def first(x, y):
    return x


@pytest.mark.parametrize("dtype", [*FLOATS[:2], *FLOAT8], ids=str)
def test_a_narrow_float_widens_exactly_and_is_copied_bit_for_bit(dtype):
    values = every_value(dtype)
    same(apply(first, values, dtype=torch.float32), values)
    assert torch.equal(apply(first, values).view(torch.uint8), values.view(torch.uint8))


@pytest.mark.parametrize("dtype", [*FLOATS[:2], *FLOAT8], ids=str)
def test_narrowing_rounds_to_the_nearest_with_ties_to_even(dtype):
    exact = every_value(dtype).double()
    exact = exact[exact.isfinite()].sort().values
    ties = ((exact[1:] + exact[:-1]) / 2).float()
    values = torch.cat([ties, ties.nextafter(ties * 2), ties.nextafter(ties / 2), exact.float()])
    same(apply(first, values, dtype=dtype), values.to(dtype))


def test_float8_saturates_and_float16_overflows():
    values = torch.tensor([1e6, -torch.inf, torch.nan])
    same(apply(first, values, dtype=FLOAT8[0]), torch.tensor([448, -448, torch.nan]))
    same(apply(first, values, dtype=FLOAT8[1]), torch.tensor([57344, -57344, torch.nan]))
    same(apply(first, values, dtype=torch.float16), values.half())


def test_rounding_toward_zero(tmp_path):
    values = torch.tensor([1.0009, -1.0019, 1e6, 1e-7])
    function = kernel_of(tmp_path, "x.to(tl.float16, fp_downcast_rounding='rtz')")
    same(apply(function, values), torch.tensor([1, -1 - 2**-10, 65504, 2**-24]))


@pytest.mark.parametrize("target", [torch.bool, *INTEGERS, *FLOATS], ids=str)
def test_conversions(target):
    for source in (torch.bool, torch.uint8, torch.int32, torch.bfloat16, torch.float64):
        values = (torch.arange(300) / 2.5).to(source)
        function = is_true if target == torch.bool else first
        same(apply(function, values, dtype=target), values.to(target))


@triton.jit
def is_true(x, y):
    return x != 0


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64], ids=str)
def test_integers_divide_as_in_c_and_never_trap(tmp_path, dtype):
    least = torch.iinfo(dtype).min
    x, y = torch.tensor([[7, -7, least, 5], [-2, 2, -1, 0]], dtype=dtype)
    assert apply(kernel_of(tmp_path, "x // y"), x, y)[:3].tolist() == [-3, -3, least]
    assert apply(kernel_of(tmp_path, "x % y"), x, y)[:3].tolist() == [1, -1, 0]


def test_unsigned_integers(tmp_path):
    x, y = torch.tensor([[2**32 - 1, 2**31, 5], [7, 2**31 + 1, 3]])
    for text, expected in {
        "x // y": x // y,
        "x >> 3": x >> 3,
        "x < y": x < y,
        "tl.maximum(x, y)": x.maximum(y),
        "tl.umulhi(x, y)": x * y >> 32,
        "x.to(tl.float64)": x,
    }.items():
        function = kernel_of(tmp_path, text)
        same(apply(function, x.to(torch.uint32), y.to(torch.uint32), torch.int64), expected)


LIBDEVICE = {
    "libdevice.tanh(x)": torch.tanh,
    "libdevice.erfinv(x)": torch.erfinv,
    "libdevice.log1p(x) + libdevice.rsqrt(x)": lambda x: x.log1p() + x.rsqrt(),
    "libdevice.pow(x, 3) + libdevice.pow(x, y)": lambda x: x**3 + x**x,
    "libdevice.atan2(x, y * y)": lambda x: x.atan2(x * x),
    "libdevice.lgamma(x) + tl.erf(x)": lambda x: x.lgamma() + x.erf(),
    "libdevice.llrint(x * 99) + libdevice.isnan(x)": lambda x: (x * 99).round(),
    "libdevice.norm3d(x, x, y)": lambda x: x * 3**0.5,
    "libdevice.cospi(x * 4)": lambda x: (x.double() * 4 * torch.pi).cos().to(x.dtype),
    "libdevice.div_rz(x, y) + libdevice.floor(x * 9)": lambda x: 1 + (x * 9).floor(),
}


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_libdevice(tmp_path, dtype):
    x = torch.linspace(0.013, 0.97, 50, dtype=dtype)
    for text, reference in LIBDEVICE.items():
        torch.testing.assert_close(apply(kernel_of(tmp_path, text), x), reference(x), msg=text)


def test_libdevice_on_bits_and_with_directed_rounding(tmp_path):
    x = torch.tensor([0, 1, 12, -1], dtype=torch.int32)
    for text, expected in {
        "libdevice.clz(x)": [32, 31, 28, 0],
        "libdevice.popc(x)": [0, 1, 2, 32],
        "libdevice.ffs(x)": [0, 1, 3, 1],
        "libdevice.brev(x)": [0, -(2**31), 3 << 28, -1],
        "libdevice.mulhi(x, x * 0 + 2**30)": [0, 0, 3, -1],
        "libdevice.byte_perm(x, y, x * 0 + 0x1104)": [0, 0x101, 0xC0C, -1],
        "libdevice.float2int_ru(x / 5)": [0, 1, 3, 0],
        "libdevice.add_ru(x * 0.0 + 2.0**24, x * 0.01) - 2.0**24": [0, 2, 2, 0],
    }.items():
        assert apply(kernel_of(tmp_path, text), x).tolist() == expected, text


OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}


def random_expression(rng, depth, x, y):
    """Its text for Triton, and its value by torch, which rounds or wraps at every step."""
    if depth == 0:
        return rng.choice([("x", x), ("y", y)])
    (a, left), (b, right), (c, third) = (
        random_expression(rng, rng.randrange(depth), x, y) for _ in range(3)
    )
    operators = OPERATORS if x.is_floating_point() else OPERATORS | BITWISE
    choices = [(f"({a} {sign} {b})", function(left, right)) for sign, function in operators.items()]
    choices += [
        (f"tl.where({a} < {b}, {c}, {a})", torch.where(left < right, third, left)),
        (f"tl.maximum({a}, {b}).to(x.dtype)", left.maximum(right)),
        (f"(tl.abs({a}) - {b})", left.abs() - right),
        (f"({a} - tl.min({b}, 0).to(x.dtype))", left - right.min()),
        (f"tl.flip({a}, 0)", left.flip(0)),
        (f"tl.trans(tl.reshape({a}, (8, 32))).reshape(256)", left.view(8, 32).T.reshape(256)),
        (f"tl.max({a}[:, None] - {b}[None, :], 1).to(x.dtype)", (left[:, None] - right).amax(1)),
    ]
    return rng.choice(choices)


@pytest.mark.parametrize("seeds", [range(16), pytest.param(range(16, 300), marks=pytest.mark.full)])
def test_random_kernels_agree_with_torch(tmp_path, seeds):
    for seed in seeds:
        rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
        dtype = rng.choice(FLOATS + INTEGERS)
        if dtype.is_floating_point:
            x, y = torch.randn(2, 256, generator=generator).to(dtype)
        else:
            x, y = torch.randint(2**40, (2, 256), generator=generator).to(dtype)
        text, expected = random_expression(rng, 4, x, y)
        assert torch.equal(apply(kernel_of(tmp_path, text), x, y), expected), (seed, dtype, text)


@pytest.mark.parametrize(
    ("expression", "given", "dtype", "expected"),
    [
        ("x.to(tl.int16)", torch.tensor([40000.0, -1e9]), torch.int16, [32767, -32768]),
        (
            "x.to(tl.float16)",
            torch.tensor([1 + 2**-11 + 2**-30], dtype=torch.double),
            torch.half,
            [1 + 2**-10],
        ),
        ("1 / tl.maximum(x, -x)", torch.tensor([0.0, -0.0]), torch.float, [float("inf")] * 2),
        ("x.to(tl.pointer_type(tl.int8)).to(tl.int64)", torch.tensor([-1, 5]), torch.long, [-1, 5]),
    ],
)
def test_the_edges_have_the_results_of_ptx(tmp_path, expression, given, dtype, expected):
    assert apply(kernel_of(tmp_path, expression), given, dtype=dtype).tolist() == expected


@pytest.mark.parametrize("name", ["exp", "exp2", "tanh", "erf"])
def test_the_vector_functions_are_within_a_few_units_in_the_last_place(tmp_path, name):
    small = torch.logspace(-30, 0, 2000)
    edges = torch.tensor([0, float("inf"), float("nan"), 1e30])
    x = torch.cat([torch.linspace(0, 160, 20000), small, edges])
    x = torch.cat([x, -x])
    actual = apply(kernel_of(tmp_path, f"libdevice.{name}(x)"), x)
    expected = getattr(torch, name)(x.double()).float()
    torch.testing.assert_close(actual, expected, rtol=6 * 2**-23, atol=2**-149, equal_nan=True)

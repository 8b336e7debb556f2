"""`tl.inline_asm_elementwise`, against the same arithmetic in torch."""

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close

pytestmark = pytest.mark.correct_program


@triton.jit
def apply(x, y, out, ASM: tl.constexpr, CONSTRAINTS: tl.constexpr, PACK: tl.constexpr):
    i = tl.arange(0, 64)
    operands = [tl.load(x + i), tl.load(y + i)]
    result = tl.inline_asm_elementwise(ASM, CONSTRAINTS, operands, out.dtype.element_ty, True, PACK)
    tl.store(out + i, result)


def run(asm, x, y, expected, constraints="=r,r,r", pack=1):
    out = torch.empty_like(expected, device="openreg")
    apply[(1,)](x.to("openreg"), y.to("openreg"), out, asm, constraints, pack)
    return out.cpu()


def unsigned(x):
    return x.long() & 0xFFFFFFFF


def ones_in(x):
    return sum(x >> bit & 1 for bit in range(32))


INTEGER_CASES = {
    "mul.hi.u32 $0, $1, $2;": lambda x, y: unsigned(x) * unsigned(y) >> 32,
    "mad.hi.s32 $0, $1, $2, 7;": lambda x, y: (x.long() * y >> 32) + 7,
    "shf.l.wrap.b32 $0, $1, $1, 37;": lambda x, y: x << 5 | unsigned(x) >> 27,
    "lop3.b32 $0, $1, 0x0F0F, $2, 0xEA;": lambda x, y: x & 0x0F0F | y,
    "prmt.b32 $0, $1, $2, 0xB740;": lambda x, y: (
        x & 255 | (y & 255) << 8 | (y >> 24 & 255) << 16 | (x >> 31) << 24
    ),
    "bfe.s32 $0, $1, 4, 6;": lambda x, y: x << 22 >> 26,
    "bfi.b32 $0, $1, $2, 8, 4;": lambda x, y: y & ~0xF00 | (x & 15) << 8,
    "popc.b32 $0, $1;": lambda x, y: ones_in(x),
    "bfind.u32 $0, $1;": lambda x, y: unsigned(x).double().log2().floor().long(),
    "dp4a.s32.u32 $0, $1, $2, 1;": lambda x, y: (
        (x.view(torch.int8).int() * y.view(torch.uint8)).view(-1, 4).sum(1) + 1
    ),
    "cvt.sat.s8.s32 $0, $1;": lambda x, y: x.clamp(-128, 127),
    "{ .reg .b32 t; add.cc.u32 t, $1, $2; addc.u32 $0, 0, 0; }": lambda x, y: (
        unsigned(x) + unsigned(y) >> 32
    ),
    "{ .reg .pred p; // Larger.\n setp.hi.u32 p, $1, $2; mov.b32 $0, $2; @p mov.b32 $0, $1; }": (
        lambda x, y: unsigned(x).maximum(unsigned(y))
    ),
    "{ .reg .b16 h<2>; mov.b32 {h0, h1}, $1; mov.b32 $0, {h1, h0}; }": lambda x, y: (
        x << 16 | unsigned(x) >> 16
    ),
}


@pytest.mark.parametrize("asm", INTEGER_CASES)
def test_integers(asm):
    x, y = torch.randint(
        -(2**31), 2**31, (2, 64), dtype=torch.int32, generator=torch.manual_seed(0)
    )
    expected = INTEGER_CASES[asm](x, y).int()
    assert torch.equal(run(asm, x, y, expected), expected)


FLOAT_CASES = {
    "tanh.approx.f32 $0, $1;": lambda x, y: x.tanh(),
    "ex2.approx.ftz.f32 $0, $1;": lambda x, y: x.exp2(),
    "fma.rn.sat.f32 $0, $1, $2, 0f3F000000;": lambda x, y: (x * y + 0.5).clamp(0, 1),
    "cvt.rmi.f32.f32 $0, $1;": lambda x, y: x.floor(),
    "cvt.rni.s32.f32 $0, $1;": lambda x, y: x.round().int(),
    "cvt.rna.tf32.f32 $0, $1;": lambda x, y: ((x.view(torch.int32) + 4096) & -8192).view(x.dtype),
    "copysign.f32 $0, $2, $1;": torch.copysign,
}


@pytest.mark.parametrize("asm", FLOAT_CASES)
def test_floats(asm):
    x, y = 2 * torch.randn(2, 64)
    expected = FLOAT_CASES[asm](x, y)
    assert_close(run(asm, x, y, expected, "=f,f,f"), expected, rtol=1e-6, atol=1e-6)


def test_packed_elements():
    x, y = torch.randn(2, 64)
    product = x.half() * y.half()
    assert torch.equal(run("mul.f16x2 $0, $1, $2;", x.half(), y.half(), product, pack=2), product)
    narrow = (300 * x).clamp(-448, 448).to(torch.float8_e4m3fn).view(torch.uint8)
    asm = "cvt.rn.satfinite.e4m3x2.f32 $0, $2, $1;"
    assert torch.equal(run(asm, 300 * x, y, narrow, "=h,f,f,f,f", pack=2), narrow)


def test_a_dtype_that_triton_converts_with_inline_ptx():
    @triton.jit
    def round_trip(x):
        i = x + tl.arange(0, 4)
        tl.store(i, tl.load(i).to(tl.float8e4b15).to(tl.float16))

    x = torch.tensor([1.0, -0.5, 0.13, 1.3], dtype=torch.half, device="openreg")
    round_trip[(1,)](x)
    assert x.tolist() == [1, -0.5, 0.125, 1.25]

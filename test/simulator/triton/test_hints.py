"""The sanitizer checks what a kernel promises the compiler."""

import pytest
import torch
import triton
import triton.language as tl

import openreg


@triton.jit
def row_start(x, n):
    tl.store(x + tl.multiple_of(tl.program_id(0) * n, 16) + tl.arange(0, 16), 1)


@triton.jit
def wrapped_indices(x, n):
    i = (tl.program_id(0) * 16 + tl.arange(0, 16)) % 20 * n
    tl.store(x + tl.max_contiguous(tl.multiple_of(i, 16), 16), 1)


@triton.jit
def clamped_indices(x, n):
    i = tl.program_id(0) * n + tl.arange(0, 16)
    tl.store(x + tl.max_contiguous(tl.multiple_of(tl.where(i < 20, i, 0), 16), 16), 1)


@triton.jit
def rows_of_pointers(x, n):
    i = tl.arange(0, 4)
    tl.store(tl.multiple_of(x + n + i[:, None] * 16 + i[None, :], [16, 16]), 1)


@triton.jit
def groups(x, n):
    i = tl.arange(0, 16)
    tl.store(x + i, tl.max_constancy(i // n, 4))


@triton.jit
def assumption(x, n):
    tl.assume(n > 2)
    tl.store(x, n)


@triton.jit
def gather(x, n):
    i = tl.arange(0, 4)
    tl.store(x + 4 + i, tl.gather(tl.load(x + i), i % 2 * n, 0))


@pytest.mark.parametrize(
    ("kernel", "right", "wrong", "finding"),
    [
        (row_start, 32, 17, r"false-hint: .*`multiple_of\(..., 16\)`.*program \(1, 0, 0\) has 17"),
        (wrapped_indices, 1, 2, "false-hint"),
        (clamped_indices, 16, 3, r"false-hint: .*`multiple_of\(..., 16\)`"),
        (rows_of_pointers, 4, 3, "false-hint: .* has `x` at offset 12 bytes"),
        (groups, 8, 3, r"false-hint: .*`max_constancy\(..., 4\)`"),
        (assumption, 3, 2, "false-hint: .*`assume`"),
        (gather, 3, 4, "out-of-bounds: .*`tl.gather`.* has 4"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_false_promise_is_found_and_a_true_one_is_not(kernel, right, wrong, finding):
    x = torch.zeros(64, device="openreg")
    kernel[(2,)](x, wrong)  # Only the sanitizer looks.
    with openreg.sanitize():
        kernel[(2,)](x, right)
        with pytest.raises(openreg.HazardError, match=f"(?s){finding}.*test_hints.py"):
            kernel[(2,)](x, wrong)

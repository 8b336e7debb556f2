/// Note [Half precision]
///
/// Most hosts have no instructions that multiply 16-bit floats, and there the CPU's kernels for
/// them are ten to twenty times slower than those for float32. So the factors are widened, a block
/// at a time, and the result is rounded once. Tensor cores accumulate in float32 too, so a float16
/// result overflows just where a GPU's does.
#pragma once

#include <ATen/core/Tensor.h>

namespace openreg::native {

inline bool isHalf(c10::ScalarType dtype) {
  return dtype == at::kHalf || dtype == at::kBFloat16;
}

/// Whether the host multiplies `dtype` in hardware, and oneDNN is willing to.
bool hostHasInstructionsFor(c10::ScalarType dtype);

/// The same, if torch's settings let the CPU's kernels use oneDNN now.
bool cpuIsFastIn(c10::ScalarType dtype);

/// Whether the host has matrix tiles for `dtype`, which is all that the CPU's attention can use.
bool hostHasTilesFor(c10::ScalarType dtype);

/// Whether `multiplyHalves` beats the CPU's kernel for these matrices, or batches of them.
bool prefersHalfProduct(const at::Tensor& a, const at::Tensor& b);

/// `out = beta * bias + alpha * a @ b`, for CPU tensors that `prefersHalfProduct`, whose shapes
/// have been checked. `bias` broadcasts, may be `out`, and is not read if `beta` is zero. The
/// scratch space is the thread's own, and of a fixed size.
void multiplyHalves(
    const at::Tensor& out,
    const at::Tensor& bias,
    const at::Tensor& a,
    const at::Tensor& b,
    float beta,
    float alpha);

} // namespace openreg::native

/// The vectorized kernels, which kernels/ defines. See Note [Instruction sets].
///
/// Like a function in a `.cu` file, each runs on the host: it picks the dtype, converts its
/// scalars, throwing if one does not fit, and launches on the current stream.
#pragma once

#include <ATen/TensorIterator.h>
#include <c10/core/Scalar.h>

#include "native/Isa.h"

namespace openreg::native {

template <Isa>
void addKernel(const at::TensorIteratorBase& iter, const at::Scalar& alpha);
template <Isa>
void mulKernel(const at::TensorIteratorBase& iter);

/// For small contiguous tensors of one shape and one floating-point dtype, which need no iterator.
template <Isa>
void addAlikeKernel(const at::TensorBase& out, const at::TensorBase& a, const at::TensorBase& b);
template <Isa>
void mulAlikeKernel(const at::TensorBase& out, const at::TensorBase& a, const at::TensorBase& b);

template <Isa>
void absKernel(const at::TensorIteratorBase& iter);
template <Isa>
void negKernel(const at::TensorIteratorBase& iter);
template <Isa>
void reciprocalKernel(const at::TensorIteratorBase& iter);

/// `absKernel` for this host, with the signature of PyTorch's `abs_stub`.
void absStub(at::TensorIteratorBase& iter);

template <Isa>
void reluKernel(const at::TensorIteratorBase& iter);
/// The inputs are the forward pass's tensor, then the gradient.
template <Isa>
void thresholdBackwardKernel(const at::TensorIteratorBase& iter, const at::Scalar& threshold);

template <Isa>
void squaredErrorKernel(const at::TensorIteratorBase& iter);
/// Turns the sum of `count` squared errors into their mean.
template <Isa>
void meanErrorKernel(const at::TensorIteratorBase& iter, int64_t count);
/// The inputs are the prediction, the target and the gradient.
template <Isa>
void squaredErrorBackwardKernel(const at::TensorIteratorBase& iter, double scale);

template <Isa>
void fillKernel(const at::TensorIteratorBase& iter, const at::Scalar& value);

/// Unlike the rest, this computes at once, on CPU tensors of 16-bit floats: `out` is `beta * bias +
/// alpha * vectors @ matrix`. `matrix` has a unit stride, and `bias` the shape of `out`.
template <Isa>
void vectorProductKernel(
    const at::TensorBase& out,
    const at::TensorBase& bias,
    const at::TensorBase& vectors,
    const at::TensorBase& matrix,
    float beta,
    float alpha);

/// The arguments have passed `fitsLayerNorm`.
template <Isa>
void layerNormKernel(
    const at::TensorBase& input,
    const at::TensorBase& weight,
    const at::TensorBase& bias,
    double epsilon,
    const at::TensorBase& output,
    const at::TensorBase& mean,
    const at::TensorBase& rstd);

} // namespace openreg::native

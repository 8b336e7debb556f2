// Each row's maximum is subtracted first, which changes nothing but keeps `exp` from overflowing.
#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>
#include <ATen/core/TensorBase.h>
#include <ATen/cpu/vec/functional.h>
#include <ATen/cpu/vec/vec.h>

#include <algorithm>
#include <cmath>

#include "native/Kernels.h"
#include "runtime/Launch.h"
#include "runtime/Window.h"

namespace openreg::native {
namespace {

/// One contiguous row, with vectors that lie along it.
template <typename T>
void softmaxRow(const T* in, T* out, int64_t size) {
  using Vec = at::vec::Vectorized<T>;
  const T peak =
      at::vec::reduce_all<T>([](Vec a, Vec b) { return at::vec::maximum(a, b); }, in, size);
  at::vec::map([=](Vec x) { return (x - Vec(peak)).exp(); }, out, in, size);
  const T scale = 1 / at::vec::reduce_all<T>([](Vec a, Vec b) { return a + b; }, out, size);
  at::vec::map([=](Vec x) { return x * Vec(scale); }, out, out, size);
}

/// One strided row.
template <typename T>
void softmaxColumn(const T* in, T* out, int64_t size, int64_t stride) {
  const int64_t end = size * stride;
  T peak = in[0];
  for (int64_t i = stride; i < end; i += stride) {
    peak = std::max(peak, in[i]);
  }
  T total = 0;
  for (int64_t i = 0; i < end; i += stride) {
    out[i] = std::exp(in[i] - peak);
    total += out[i];
  }
  for (int64_t i = 0; i < end; i += stride) {
    out[i] /= total;
  }
}

/// Neighbouring strided rows, one in each lane of a vector.
template <typename T>
void softmaxColumns(const T* in, T* out, int64_t size, int64_t stride) {
  using Vec = at::vec::Vectorized<T>;
  const int64_t end = size * stride;
  Vec peak = Vec::loadu(in);
  for (int64_t i = stride; i < end; i += stride) {
    peak = at::vec::maximum(peak, Vec::loadu(in + i));
  }
  Vec total(0);
  for (int64_t i = 0; i < end; i += stride) {
    const Vec weight = (Vec::loadu(in + i) - peak).exp();
    weight.store(out + i);
    total += weight;
  }
  for (int64_t i = 0; i < end; i += stride) {
    (Vec::loadu(out + i) / total).store(out + i);
  }
}

template <typename T>
void softmaxLastDim(const T* in, T* out, int64_t rows, int64_t size) {
  const int64_t grain = std::max<int64_t>(1, 1024 / size);
  at::parallel_for(0, rows, grain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      softmaxRow(in + (row * size), out + (row * size), size);
    }
  });
}

/// Vector and scalar `exp` round differently, so the rows are shared out as on the CPU: among
/// every thread, however few they are.
template <typename T>
void softmaxInnerDim(const T* in, T* out, int64_t rows, int64_t size, int64_t stride) {
  constexpr int64_t kLanes = at::vec::Vectorized<T>::size();
  at::parallel_for(0, rows, 0, [&](int64_t row, int64_t end) {
    while (row < end) {
      const int64_t column = row % stride;
      const int64_t start = ((row - column) * size) + column;
      if (column + kLanes <= stride && row + kLanes <= end) {
        softmaxColumns(in + start, out + start, size, stride);
        row += kLanes;
      } else {
        softmaxColumn(in + start, out + start, size, stride);
        ++row;
      }
    }
  });
}

} // namespace

template <>
void softmaxKernel<kIsa>(const at::TensorBase& input, int64_t dim, const at::TensorBase& output) {
  const bool isLastDim = dim + 1 >= input.dim();
  const int64_t size = input.dim() == 0 ? 1 : input.size(dim);
  const int64_t stride = isLastDim ? 1 : c10::multiply_integers(input.sizes().slice(dim + 1));
  const int64_t rows = input.numel() / size;
  AT_DISPATCH_FLOATING_TYPES(input.scalar_type(), "softmax_openreg", [&] {
    const scalar_t* const in = toWindow(input.const_data_ptr<scalar_t>());
    scalar_t* const out = toWindow(output.mutable_data_ptr<scalar_t>());
    launch({"aten::_softmax", {&input}, {&output}}, currentStream(), [=] {
      if (isLastDim) {
        softmaxLastDim(in, out, rows, size);
      } else {
        softmaxInnerDim(in, out, rows, size, stride);
      }
    });
  });
}

} // namespace openreg::native

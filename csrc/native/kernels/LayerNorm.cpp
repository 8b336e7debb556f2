// The moments come from torch's own header, so they are summed in the CPU's order.
#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>
#include <ATen/cpu/vec/functional.h>
#include <ATen/native/cpu/moments_utils.h>

#include <cmath>

#include "native/Kernels.h"
#include "runtime/Launch.h"
#include "runtime/Window.h"

namespace openreg::native {
namespace {

template <typename T>
struct LayerNorm {
  const T* input;
  const T* weight;
  const T* bias;
  T* output;
  T* means;
  T* rstds;
  int64_t rows;
  int64_t size;
  T epsilon;

  void operator()() const {
    at::parallel_for(0, rows, 1, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        normalize(row);
      }
    });
  }

  void normalize(int64_t row) const {
    using Vec = at::vec::Vectorized<T>;
    const T* const in = input + (row * size);
    const auto [mean, variance] = at::native::RowwiseMoments(in, size);
    means[row] = mean;
    rstds[row] = 1 / std::sqrt(variance + epsilon);
    at::vec::map3<T>(
        [centre = Vec(mean), rstd = Vec(rstds[row])](Vec x, Vec scale, Vec shift) {
          return at::vec::fmadd((x - centre) * rstd, scale, shift);
        },
        output + (row * size), in, weight, bias, size);
  }
};

} // namespace

template <>
void layerNormKernel<kIsa>(
    const at::TensorBase& input,
    const at::TensorBase& weight,
    const at::TensorBase& bias,
    double epsilon,
    const at::TensorBase& output,
    const at::TensorBase& mean,
    const at::TensorBase& rstd) {
  AT_DISPATCH_FLOATING_TYPES(input.scalar_type(), "layer_norm_openreg", [&] {
    launch(
        {"aten::native_layer_norm", {&input, &weight, &bias}, {&output, &mean, &rstd}},
        currentStream(),
        LayerNorm<scalar_t>{
            .input = toWindow(input.const_data_ptr<scalar_t>()),
            .weight = toWindow(weight.const_data_ptr<scalar_t>()),
            .bias = toWindow(bias.const_data_ptr<scalar_t>()),
            .output = toWindow(output.mutable_data_ptr<scalar_t>()),
            .means = toWindow(mean.mutable_data_ptr<scalar_t>()),
            .rstds = toWindow(rstd.mutable_data_ptr<scalar_t>()),
            .rows = mean.numel(),
            .size = weight.numel(),
            .epsilon = static_cast<scalar_t>(epsilon)});
  });
}

} // namespace openreg::native

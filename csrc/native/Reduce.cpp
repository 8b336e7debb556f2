// Reductions. Their `meta` only shapes the outputs, so an `impl` builds its own iterator.
#include <ATen/Dispatch.h>
#include <ATen/NumericUtils.h>
#include <ATen/ops/sum_cpu_dispatch.h>
#include <c10/util/Load.h>

#include "native/Grid.h"
#include "native/Operators.h"
#include "native/minimal/WindowTensor.h"

namespace openreg::native {
namespace {

/// The largest of `size` values that lie `stride` bytes apart, and its index. The first of equal
/// values wins, and so does the first NaN.
template <typename T>
std::pair<T, int64_t> findMax(const char* data, int64_t size, int64_t stride) {
  std::pair<T, int64_t> best{c10::load<T>(data), 0};
  for (int64_t i = 0; i < size; ++i) {
    const T value = c10::load<T>(data + (i * stride));
    if (!(value <= best.first)) [[unlikely]] {
      best = {value, i};
      if (at::_isnan(value)) {
        break;
      }
    }
  }
  return best;
}

/// `iter` visits the values, the indices, and the first element of each row of the input.
template <typename T>
void launchMax(const at::TensorIteratorBase& iter, int64_t rowSize, int64_t rowStride) {
  launchOver("aten::max", iter, [=](const Grid& grid) {
    const auto loop = [&](char** data, const int64_t* strides, int64_t size0, int64_t size1) {
      for (int64_t j = 0; j < size1; ++j) {
        for (int64_t i = 0; i < size0; ++i) {
          const auto address = [&](int k) {
            return data[k] + (i * strides[k]) + (j * strides[3 + k]);
          };
          const auto [value, index] = findMax<T>(address(2), rowSize, rowStride);
          *reinterpret_cast<T*>(address(0)) = value;
          *reinterpret_cast<int64_t*>(address(1)) = index;
        }
      }
    };
    grid.parallel(loop, /*grain=*/std::max<int64_t>(1, 4096 / rowSize));
  });
}

} // namespace

TORCH_IMPL_FUNC(sum_IntList_out)
(const at::Tensor& self,
 at::OptionalIntArrayRef dims,
 bool keepdim,
 std::optional<at::ScalarType> /*dtype*/,
 const at::Tensor& out) {
  // The order of the additions decides the last bit, so this launches the CPU's kernel.
  launch(
      {"aten::sum", {&self}, {&out}}, currentStream(),
      [from = overWindow(self), to = writableOverWindow(out), keepdim,
       dims = at::DimVector(dims.value_or(at::IntArrayRef()))]() mutable {
        const BareDispatch bare;
        at::cpu::sum_out(to, from, dims, keepdim, to.scalar_type());
      });
}

/// Two outputs, and a precomputed argument: `meta` has already made `dim` non-negative.
TORCH_IMPL_FUNC(max_dim_max)
(const at::Tensor& self,
 int64_t dim,
 bool /*keepdim*/,
 const at::Tensor& values,
 const at::Tensor& indices) {
  if (self.numel() == 0) {
    return;
  }
  const at::Tensor input = self.dim() == 0 ? self.unsqueeze(0) : self;
  const auto keepingDim = [&](const at::Tensor& out) {
    return out.dim() < input.dim() ? out.unsqueeze(dim) : out;
  };
  const auto iter = at::TensorIteratorConfig()
                        .check_all_same_dtype(false)
                        .resize_outputs(false)
                        .declare_static_shape(input.sizes(), /*squash_dims=*/dim)
                        .add_owned_output(keepingDim(values))
                        .add_owned_output(keepingDim(indices))
                        .add_const_input(input)
                        .build();
  AT_DISPATCH_ALL_TYPES_AND3(
      at::kBool, at::kHalf, at::kBFloat16, self.scalar_type(), "max_openreg", [&] {
        launchMax<scalar_t>(iter, input.size(dim), input.stride(dim) * input.element_size());
      });
}

} // namespace openreg::native

#include "native/Elementwise.h"

#include <ATen/Dispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_like.h>
#include <c10/core/DynamicCast.h>

#include <array>
#include <cstring>

#include "native/Grid.h"
#include "native/minimal/Copy.h"

namespace openreg::native {
namespace {

/// The value of an iterator's CPU operand, of which there is at most one.
class CpuScalar {
 public:
  CpuScalar(const at::TensorIteratorBase& iter, c10::ArrayRef<c10::ScalarType> dtypes) {
    for (int i = iter.noutputs(); i < iter.ntensors(); ++i) {
      if (iter.device(i).is_cpu()) {
        operand_ = i;
        AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND3(
            at::kBool, at::kHalf, at::kBFloat16, dtypes[i], "scalar_openreg", [&] {
              const auto value = c10::fetch_and_cast<scalar_t>(iter.dtype(i), iter.data_ptr(i));
              std::memcpy(bytes_.data(), &value, sizeof(value));
            });
      }
    }
  }

  /// Points the operand at this copy of its value.
  void lendTo(Grid& grid) {
    if (operand_ != -1) {
      grid.data[operand_] = bytes_.data();
    }
  }

 private:
  int operand_ = -1;
  alignas(c10::complex<double>) std::array<char, sizeof(c10::complex<double>)> bytes_{};
};

bool needsConversion(const at::TensorIteratorBase& iter, int operand, c10::ScalarType dtype) {
  return iter.dtype(operand) != dtype && !iter.device(operand).is_cpu();
}

at::Tensor converted(const at::Tensor& tensor, c10::ScalarType dtype) {
  at::Tensor result = at::empty_like(tensor, dtype);
  return copy_(result, tensor, /*nonBlocking=*/false);
}

/// Converts through temporaries, as the CPU does. CUDA converts as it loads, which saves memory
/// traffic but compiles every kernel twice.
void launchConverted(
    std::string_view op,
    const at::TensorIteratorBase& iter,
    c10::ArrayRef<c10::ScalarType> dtypes,
    ElementwiseLoop loop) {
  const at::Tensor& output = iter.output();
  const at::Tensor result =
      needsConversion(iter, 0, dtypes[0]) ? at::empty_like(output, dtypes[0]) : output;
  at::TensorIteratorConfig config;
  config.check_all_same_dtype(false).allow_cpu_scalars(true).set_check_mem_overlap(false);
  config.add_output(result);
  for (int i = 1; i < iter.ntensors(); ++i) {
    const at::Tensor& input = iter.tensor(i);
    config.add_owned_const_input(
        needsConversion(iter, i, dtypes[i]) ? converted(input, dtypes[i]) : input);
  }
  launchElementwise(op, config.build(), dtypes, std::move(loop));
  if (!result.is_same(output)) {
    output.copy_(result);
  }
}

} // namespace

void launchElementwise(
    std::string_view op,
    const at::TensorIteratorBase& iter,
    c10::ArrayRef<c10::ScalarType> dtypes,
    ElementwiseLoop loop) {
  TORCH_INTERNAL_ASSERT(iter.noutputs() == 1 && std::cmp_equal(iter.ntensors(), dtypes.size()));
  for (int i = 0; i < iter.ntensors(); ++i) {
    // For an out-of-tree device, an iterator accepts a tensor that has no storage. This throws.
    if (!iter.tensor_base(i).has_storage()) {
      iter.tensor_base(i).const_data_ptr();
    }
  }
  for (int i = 0; i < iter.ntensors(); ++i) {
    if (needsConversion(iter, i, dtypes[i])) {
      launchConverted(op, iter, dtypes, std::move(loop));
      return;
    }
  }
  launchOver(
      op, iter, [scalar = CpuScalar(iter, dtypes), loop = std::move(loop)](Grid& grid) mutable {
        scalar.lendTo(grid);
        grid.parallel(loop);
      });
}

} // namespace openreg::native

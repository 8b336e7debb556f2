// Random numbers. PyTorch's template checks the arguments, as it does for the CPU and CUDA.
#include <ATen/native/DistributionTemplates.h>

#include "native/Kernels.h"
#include "native/Operators.h"
#include "runtime/Generator.h"

namespace openreg::native {
namespace {

template <typename Generator>
struct Uniform {
  void operator()(
      const at::TensorIteratorBase& iter,
      double from,
      double to,
      const std::optional<Generator>& generator) const {
    OPENREG_KERNEL(uniformKernel)(iter, from, to, engineOf(generator, iter.device().index()));
  }
};

} // namespace

at::Tensor& uniform_(
    at::Tensor& self, double from, double to, std::optional<at::Generator> generator) {
  return at::native::templates::uniform_impl_<Uniform, at::Generator>(
      self, from, to, std::move(generator));
}

} // namespace openreg::native

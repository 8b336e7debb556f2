// Filling. PyTorch builds zeros, ones, full and their kin from these and `empty`.
#include "native/Kernels.h"
#include "native/Operators.h"

namespace openreg::native {

at::Tensor& fill_(at::Tensor& self, const at::Scalar& value) {
  // Overlap is harmless when every element gets the same value.
  const auto iter = at::TensorIteratorConfig()
                        .set_check_mem_overlap(false)
                        .check_all_same_dtype(false)
                        .resize_outputs(false)
                        .add_output(self)
                        .build();
  OPENREG_KERNEL(fillKernel)(iter, value);
  return self;
}

at::Tensor& zero_(at::Tensor& self) {
  return fill_(self, 0);
}

} // namespace openreg::native

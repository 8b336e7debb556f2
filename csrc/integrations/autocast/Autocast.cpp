// `torch.autocast("openreg")`, with the lists from which torch builds CUDA's cast policy.
#include <ATen/autocast_mode.h>
#include <torch/library.h>

namespace openreg {
namespace {

using namespace at; // The lists name operators and types without a namespace.

Tensor refuseBinaryCrossEntropy(
    const Tensor& /*input*/,
    const Tensor& /*target*/,
    const std::optional<Tensor>& /*weight*/,
    int64_t /*reduction*/) {
  TORCH_CHECK(
      false,
      "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast, "
      "because their gradients overflow in half precision. Drop the sigmoid and use "
      "binary_cross_entropy_with_logits or BCEWithLogitsLoss.");
}

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFallthrough());
}

#define OPENREG_LOWER_PRECISION(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define OPENREG_FLOAT32(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define OPENREG_FLOAT32_BY_DEFAULT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define OPENREG_WIDEST_INPUT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)

// LITERALINCLUDE START: autocast.
TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
  AT_FORALL_LOWER_PRECISION_FP(OPENREG_LOWER_PRECISION)
  AT_FORALL_FP32(OPENREG_FLOAT32)
  AT_FORALL_FP32_SET_OPT_DTYPE(OPENREG_FLOAT32_BY_DEFAULT)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
  AT_FORALL_PROMOTE(OPENREG_WIDEST_INPUT)
  m.impl("binary_cross_entropy", TORCH_FN(refuseBinaryCrossEntropy));
}
// LITERALINCLUDE END: autocast.

#if __has_include(<ATen/ops/linalg_matrix_sqrth_ops.h>)
// torch's lists leave this one out.
TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
  OPENREG_FLOAT32(linalg_matrix_sqrth);
}
#endif

} // namespace
} // namespace openreg

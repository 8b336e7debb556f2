// Attention. `scaled_dot_product_attention` asks a DispatchStub which backend to use, and calls
// the overrideable operator if that is the answer.
#include "aten/composed/Attention.h"

#include <ATen/native/transformers/attention.h>
#include <torch/library.h>

namespace at::native {

REGISTER_PRIVATEUSE1_DISPATCH(_fused_sdp_choice_stub, &openreg::native::chooseAttention)

} // namespace at::native

namespace openreg {

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("_fused_sdp_choice", TORCH_FN(native::chooseAttention));
  m.impl("_scaled_dot_product_fused_attention_overrideable", TORCH_FN(native::attention));
  m.impl(
      "_scaled_dot_product_fused_attention_overrideable_backward",
      TORCH_FN(native::attentionBackward));
}

} // namespace openreg

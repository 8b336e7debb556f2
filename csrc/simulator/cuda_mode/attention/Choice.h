/// CUDA's choice among its attention kernels.
#pragma once

#include <ATen/SDPBackend.h>
#include <ATen/core/Tensor.h>

#include "aten/rules/Rules.h"

namespace openreg::attention {

struct SdpaCall {
  at::Tensor query;
  at::Tensor key;
  at::Tensor value;
  std::optional<at::Tensor> mask;
  double dropout;
  bool isCausal;
  bool isGrouped;
};

/// Why CUDA would not use one of its fused kernels, or null.
const char* obstacleTo(at::SDPBackend backend, SdpaCall call);

/// The features of a head must be a multiple of this, for memory-efficient attention.
int64_t efficientAlignment(const at::Tensor& query);

/// Has `scaled_dot_product_attention` choose, and call, what it would on CUDA.
void chooseAsCuda(Registrations& registrations);

} // namespace openreg::attention

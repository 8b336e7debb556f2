/// CUDA's choice among its attention kernels. openreg's one fused operator stands for all three.
#pragma once

#include <ATen/SDPBackend.h>
#include <ATen/core/Tensor.h>

#include "aten/rules/Rules.h"

namespace openreg::cuda_mode {

struct AttentionCall {
  const at::Tensor& query;
  const at::Tensor& key;
  const at::Tensor& value;
  const std::optional<at::Tensor>& mask;
  double dropout;
  bool causal;
  bool grouped;
};

/// Why CUDA would not use one of its fused kernels, or null.
const char* obstacleTo(at::SDPBackend backend, const AttentionCall& call);

void chooseAttentionAsCuda(Registrations& registrations);

} // namespace openreg::cuda_mode

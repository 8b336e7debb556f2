// cuDNN's attention. See Note [Fused attention].
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>

#include "runtime/Device.h"
#include "simulator/cards/Card.h"
#include "simulator/cuda_mode/attention/NamedCall.h"
#include "simulator/cuda_mode/attention/Problem.h"
#include "simulator/cuda_rules/Layouts.h"
#include "simulator/cuda_rules/Workspaces.h"

namespace openreg::attention::cudnn {
namespace {

/// Its dense tensors have heads before tokens.
Tensor forKernel(const Tensor& tensor, bool isPacked) {
  TORCH_CHECK(isPacked || tensor.dim() == 4, "Expected 4 dimensions, but got ", tensor.sizes());
  return isPacked ? tensor : tensor.transpose(1, 2);
}

Problem readProblem(const NamedCall& call) {
  Problem problem;
  problem.queryStarts = call.tensor("cum_seq_q");
  const bool isPacked = problem.queryStarts.defined();
  problem.query = forKernel(call.tensor("query"), isPacked);
  problem.key = forKernel(call.tensor("key"), isPacked);
  problem.value = forKernel(call.tensor("value"), isPacked);
  problem.bias = call.tensor("attn_bias");
  problem.keyStarts = call.tensor("cum_seq_k");
  problem.keyLengths = call.tensor("seqused_k");
  problem.blockTable = call.tensor("block_table");
  problem.scale = scaleFor(problem.query, call["scale"].toOptional<double>());
  problem.dropout = call["dropout_p"].toOptional<double>().value_or(0);
  problem.keysAfter = call["is_causal"].toBool() ? 0 : kUnlimited;
  TORCH_CHECK(
      cards::cardOrDefault().has(Feature::CudnnAttention) &&
          rules::hasDtype(problem.query, {at::kHalf, at::kBFloat16}),
      "cuDNN attention needs a gpu architecture from sm80, and float16 or bfloat16");
  checkOperands(problem);
  TORCH_CHECK(
      problem.query.size(-1) % 8 == 0 && problem.value.size(-1) % 8 == 0,
      "cuDNN attention requires query to have 16-byte-aligned storage and strides, with a "
      "contiguous last dimension");
  return problem;
}

/// With its dimensions in the order that those of `model` have in memory.
Tensor allocateLike(const Tensor& model, c10::IntArrayRef sizes) {
  return at::empty_strided(sizes, rules::denseStrides(sizes, rules::like(model)), model.options());
}

c10::Stack forward(const NamedCall& call) {
  Problem problem = readProblem(call);
  const bool isPacked = problem.queryStarts.defined();
  const Tensor& query = call.tensor("query");
  const DeviceGuard guard(query.device().index());
  const Tensor seed = at::empty({}, query.options().dtype(at::kLong));
  const Tensor offset = at::empty({}, seed.options());
  const int64_t heads = problem.query.size(-2);
  const int64_t queries = problem.query.size(-3);
  const int64_t keys = problem.key.size(-3);
  if (problem.dropout > 0) {
    problem.seed = seed;
    problem.offset = offset;
    drawDropoutState(problem, (isPacked ? 1 : query.size(0)) * heads * queries * keys);
  }

  Tensor output = call.tensor("out");
  if (!output.defined()) {
    c10::DimVector sizes(query.sizes());
    sizes.back() = problem.value.size(-1);
    output = allocateLike(query, sizes);
  }
  Tensor logSumExp;
  if (call["compute_log_sumexp"].toOptional<bool>().value_or(true)) {
    const at::TensorOptions floats = query.options().dtype(at::kFloat);
    logSumExp = isPacked ? at::empty({heads, queries}, floats)
                         : at::empty({query.size(0), heads, queries}, floats);
  }
  attend(problem, {forKernel(output, isPacked), logSumExp});
  if (logSumExp.defined() && !isPacked) {
    logSumExp = logSumExp.unsqueeze(-1);
  }
  return {
      output,
      logSumExp,
      problem.queryStarts,
      problem.keyStarts,
      call["max_q"].toOptional<int64_t>().value_or(queries),
      call["max_k"].toOptional<int64_t>().value_or(keys),
      seed,
      offset,
      Tensor()};
}

c10::Stack forwardInPlace(const NamedCall& call) {
  return {forward(call)[1]};
}

c10::Stack backward(const NamedCall& call) {
  if (!call.tensor("grad_out").defined()) {
    return {Tensor(), Tensor(), Tensor()};
  }
  Problem problem = readProblem(call);
  const bool isPacked = problem.queryStarts.defined();
  const DeviceGuard guard(problem.query.device().index());
  if (problem.dropout > 0) {
    problem.seed = call.tensor("philox_seed");
    problem.offset = call.tensor("philox_offset");
  }
  const auto gradientOf = [&](std::string_view name) {
    return allocateLike(call.tensor(name), call.tensor(name).sizes());
  };
  const Gradients gradients{gradientOf("query"), gradientOf("key"), gradientOf("value")};
  const Tensor& sums = call.tensor("logsumexp");
  differentiate(
      problem, {forKernel(call.tensor("out"), isPacked), sums.dim() == 4 ? sums.squeeze(-1) : sums},
      forKernel(call.tensor("grad_out"), isPacked), Tensor(),
      {forKernel(gradients.query, isPacked), forKernel(gradients.key, isPacked),
       forKernel(gradients.value, isPacked)});
  if (profile().hasCudasFootprint()) { // The query's gradient in float32, and a sum for each row.
    rules::hold({rules::Temporary((problem.query.numel() + sums.numel()) * sizeof(float))});
  }
  return {gradients.query, gradients.key, gradients.value};
}

} // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  implement<forward>(m, "_cudnn_attention_forward");
  implement<forwardInPlace>(m, "_cudnn_attention_forward_no_dropout_inplace");
  implement<backward>(m, "_cudnn_attention_backward");
  implement<forward>(m, "_scaled_dot_product_cudnn_attention");
  implement<backward>(m, "_scaled_dot_product_cudnn_attention_backward");
}

} // namespace openreg::attention::cudnn

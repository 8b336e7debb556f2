// Scaled dot-product attention as one operator with its own backward, which keeps no
// (queries x keys) matrix between the two.
//
// Tensors are (batch, heads, length, features). Keys and values may have fewer heads than the
// queries. Core has already turned a boolean mask into a bias.
//
// `scaled_dot_product_attention` asks a DispatchStub which backend to use, and calls the
// overrideable operator if that is the answer.
#include "aten/composed/Attention.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_native.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <torch/library.h>

#include "aten/composed/AttentionMath.h"
#include "runtime/Launch.h"
#include "runtime/handlers/CaptureHandler.h"

namespace openreg::native {
namespace {

using at::Tensor;

constexpr int64_t kRank = 4;

/// Why the fused operator cannot take these tensors, or null. Sizes may be symbolic.
const char* obstacle(const Tensor& query, const Tensor& key, const Tensor& value, bool grouped) {
  for (const Tensor* tensor : {&query, &key, &value}) {
    if (tensor->is_nested() || tensor->dim() != kRank || tensor->sym_numel() == 0) {
      return "query, key and value must be non-empty, not nested, and have four dimensions";
    }
    const c10::ScalarType dtype = tensor->scalar_type();
    if (dtype != query.scalar_type() || !c10::isFloatingType(dtype) || tensor->itemsize() == 1) {
      return "query, key and value must share a floating-point dtype of 16 bits or more";
    }
    const c10::SymInt heads = tensor->sym_size(kHeads);
    if (tensor->sym_size(0) != query.sym_size(0) ||
        (grouped ? query.sym_size(kHeads) % heads != 0 : query.sym_size(kHeads) != heads)) {
      return "batch sizes must be equal, and head counts equal or grouped";
    }
  }
  if (query.sym_size(-1) != key.sym_size(-1) || key.sym_size(-2) != value.sym_size(-2)) {
    return "query and key must have equal features, and key and value equal lengths";
  }
  return nullptr;
}

/// Whether the mask broadcasts to the scores without enlarging them.
bool maskFits(const Tensor& mask, const Tensor& query, const Tensor& key) {
  const std::array<c10::SymInt, kRank> scores{
      query.sym_size(0), query.sym_size(kHeads), query.sym_size(-2), key.sym_size(-2)};
  return at::is_expandable_to(mask.sym_sizes(), c10::SymIntArrayRef(scores));
}

/// Whether the CPU's flash kernel, reached through the fallback, can do the work.
bool flashServes(
    const Tensor& query,
    const Tensor& key,
    const Tensor& value,
    const Tensor& bias,
    double dropout) {
  return dropout == 0 && query.size(-1) == value.size(-1) &&
      key.size(kHeads) == value.size(kHeads) && query.stride(-1) == 1 && key.stride(-1) == 1 &&
      value.stride(-1) == 1 &&
      (!bias.defined() || (!bias.requires_grad() && (bias.dim() == 2 || bias.dim() == kRank)));
}

/// For a result that the schema demands and nothing reads. `at::zeros` would cost a percent of
/// decoding a token.
Tensor hostZero() {
  Tensor zero = at::detail::empty_cpu({}, at::kLong);
  *zero.mutable_data_ptr<int64_t>() = 0;
  return zero;
}

std::optional<Tensor> ifDefined(const Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

template <typename Signature>
c10::TypedOperatorHandle<Signature> mathOperator(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

/// Returns the output, logsumexp, two fields for packed sequences, the two lengths, two fields of
/// random state, and a debug mask.
std::tuple<Tensor, Tensor, Tensor, Tensor, c10::SymInt, c10::SymInt, Tensor, Tensor, Tensor>
attention(
    const Tensor& query,
    const Tensor& key,
    const Tensor& value,
    const std::optional<Tensor>& maybeBias,
    double dropout,
    bool causal,
    bool returnDebugMask,
    std::optional<double> scale) {
  const char* reason = obstacle(query, key, value, /*grouped=*/true);
  TORCH_CHECK(reason == nullptr, "In openreg's fused attention, ", reason, ".");
  TORCH_CHECK(
      dropout >= 0 && dropout <= 1, "dropout probability has to be between 0 and 1, but got ",
      dropout);
  const Tensor bias = maybeBias.value_or(Tensor());
  TORCH_CHECK(
      !bias.defined() || maskFits(bias, query, key), "The attention bias of shape ", bias.sizes(),
      " does not broadcast to (batch, heads, queries, keys).");

  Tensor output;
  Tensor logsumexp;
  Tensor debugMask;
  // Backward repeats the draw from the generator's state, which takes the place of a Philox seed.
  Tensor randomState = hostZero();
  if (flashServes(query, key, value, bias, dropout) && !returnDebugMask) {
    std::tie(output, logsumexp) = at::_scaled_dot_product_flash_attention_for_cpu(
        query, key, value, dropout, causal, ifDefined(bias), scale);
  } else {
    static const auto math = mathOperator<AttentionMath>("openreg::_attention_math");
    static const std::optional<at::Generator> devicesOwn;
    const auto [result, sums, state, weights] = math.call(
        query, key, value, ifDefined(bias), dropout, causal, returnDebugMask, scale, devicesOwn);
    output = result;
    logsumexp = sums;
    randomState = dropout > 0 ? state : randomState;
    debugMask = returnDebugMask ? weights : Tensor();
  }
  return {output,       logsumexp,   Tensor(),   Tensor(), query.size(-2),
          key.size(-2), randomState, hostZero(), debugMask};
}

std::tuple<Tensor, Tensor, Tensor, Tensor> attentionBackward(
    const Tensor& gradOutput,
    const Tensor& query,
    const Tensor& key,
    const Tensor& value,
    const Tensor& bias,
    std::array<bool, 4> wanted,
    const Tensor& output,
    const Tensor& logsumexp,
    const Tensor& /*packedQueries*/,
    const Tensor& /*packedKeys*/,
    int64_t /*queryLength*/,
    int64_t /*keyLength*/,
    double dropout,
    bool causal,
    const Tensor& randomState,
    const Tensor& /*randomOffset*/,
    std::optional<double> scale) {
  if (!gradOutput.defined()) {
    return {};
  }
  const bool wantsBias = wanted[3] && bias.defined();
  if (flashServes(query, key, value, bias, dropout) && !wantsBias) {
    return std::tuple_cat(
        at::_scaled_dot_product_flash_attention_for_cpu_backward(
            gradOutput, query, key, value, output, logsumexp, 0, causal, ifDefined(bias), scale),
        std::tuple(Tensor()));
  }

  static const auto math = mathOperator<AttentionMathBackward>("openreg::_attention_math_backward");
  const auto [gradQuery, gradKey, gradValue, gradBias] = math.call(
      gradOutput, query, key, value, ifDefined(bias), dropout, causal, wantsBias, scale,
      dropout > 0 ? std::optional(randomState) : std::nullopt);
  return {gradQuery, gradKey, gradValue, wantsBias ? gradBias : Tensor()};
}

} // namespace

int64_t chooseAttention(
    const Tensor& query,
    const Tensor& key,
    const Tensor& value,
    const std::optional<Tensor>& mask,
    double dropout,
    bool causal,
    std::optional<double> scale,
    bool groupedQueries) {
  at::Context& context = at::globalContext();
  // A compiler relies on the strides and the seed that core's meta function gives the fused
  // operator, which are not ours. It gets the CPU's choice, and can then fuse the math backend.
  if (c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FAKE)) {
    return context.userEnabledMathSDP()
        ? at::native::_fused_sdp_choice_cpp(
              query, key, value, mask, dropout, causal, scale, groupedQueries)
        : static_cast<int64_t>(at::SDPBackend::math);
  }
  const char* reason = obstacle(query, key, value, groupedQueries);
  if (reason == nullptr && mask && mask->defined() && !maskFits(*mask, query, key)) {
    reason = "the mask must broadcast to (batch, heads, queries, keys)";
  }
  // Code written for CUDA asks for one of CUDA's fused kernels, and ours stands for them all.
  if (!context.userEnabledOverrideableSDP() && !context.userEnabledFlashSDP() &&
      !context.userEnabledMemEfficientSDP() && !context.userEnabledCuDNNSDP()) {
    reason = "it is disabled";
  }
  if (dropout > 0 && captureIdOf(currentStream(query.device().index())) != 0) {
    reason = "a graph cannot capture its dropout, which reads the generator's state";
  }
  const bool mathEnabled = context.userEnabledMathSDP();
  const bool mathFirst = mathEnabled && context.sDPPriorityOrder().front() == at::SDPBackend::math;
  if (reason == nullptr && !mathFirst) {
    return static_cast<int64_t>(at::SDPBackend::overrideable);
  }
  TORCH_CHECK(
      mathEnabled,
      "No available kernel. The math backend is disabled, and openreg's fused attention cannot "
      "be used: ",
      reason, ".");
  return static_cast<int64_t>(at::SDPBackend::math);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("_fused_sdp_choice", TORCH_FN(chooseAttention));
  m.impl("_scaled_dot_product_fused_attention_overrideable", TORCH_FN(attention));
  m.impl("_scaled_dot_product_fused_attention_overrideable_backward", TORCH_FN(attentionBackward));
}

} // namespace openreg::native

namespace at::native {

REGISTER_PRIVATEUSE1_DISPATCH(_fused_sdp_choice_stub, &openreg::native::chooseAttention)

} // namespace at::native

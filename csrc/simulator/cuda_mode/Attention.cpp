#include "simulator/cuda_mode/Attention.h"

#include <ATen/Context.h>
#include <ATen/native/transformers/attention.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <torch/version.h>

#include "aten/composed/Attention.h"
#include "runtime/QuietWarnings.h"
#include "simulator/cards/Card.h"

namespace openreg::cuda_mode {
namespace {

using at::SDPBackend;
using at::Tensor;

bool cardHas(Feature feature) {
  return cards::cardOrDefault().has(feature);
}

bool isHalf(const Tensor& tensor) {
  return tensor.scalar_type() == at::kHalf || tensor.scalar_type() == at::kBFloat16;
}

bool hasMask(const AttentionCall& call) {
  return call.mask && call.mask->defined();
}

bool needsBackward(const AttentionCall& call) {
  return c10::GradMode::is_enabled() &&
      (call.query.requires_grad() || call.key.requires_grad() || call.value.requires_grad());
}

const char* obstacleToAll(const AttentionCall& call, bool takesGroups) {
  const Tensor& query = call.query;
  for (const Tensor* tensor : {&query, &call.key, &call.value}) {
    if (!tensor->is_privateuseone() || tensor->is_nested()) {
      return "The fused kernels require dense tensors on the device.";
    }
    if (tensor->dim() != 4) {
      return "All fused kernels requires query, key and value to be 4 dimensional.";
    }
    if (tensor->dtype() != query.dtype()) {
      return "Query, key and value must have one dtype.";
    }
    if (tensor->sym_size(-2) == 0) {
      return "The fused kernels do not support a sequence of length zero.";
    }
    if (tensor->sym_stride(-1) != 1 && tensor->sym_size(-1) != 1) {
      return "All fused kernels require the last dimension of the input to have stride 1.";
    }
    const c10::SymInt heads = tensor->sym_size(1);
    const bool isGrouped = takesGroups && call.grouped && heads != 0 &&
        query.sym_size(1) % heads == 0 && call.key.sym_size(1) == call.value.sym_size(1);
    if (tensor->sym_size(0) != query.sym_size(0) || (heads != query.sym_size(1) && !isGrouped)) {
      return "This kernel requires query, key and value to have the same batch_size and num_heads.";
    }
  }
  if (query.sym_size(-1) != call.key.sym_size(-1)) {
    return "Query and key must have the same last dimension.";
  }
  if (hasMask(call) && call.mask->dim() > 0 && call.mask->sym_stride(-1) != 1 &&
      call.mask->sym_size(-1) != 1) {
    return "All fused kernels require the last dimension of the mask to have stride 1.";
  }
  return nullptr;
}

const char* obstacleToFlash(const AttentionCall& call) {
  const c10::SymInt features = call.query.sym_size(-1);
  if (!cardHas(Feature::FlashAttention)) {
    return "Flash attention only supports gpu architectures from sm80.";
  }
  if (hasMask(call)) {
    return "Flash Attention does not support non-null attn_mask.";
  }
  if (features > 256 || features != call.value.sym_size(-1)) {
    return "Flash attention requires q,k,v to have the same last dimension, of at most 256.";
  }
  if (call.causal && call.query.sym_size(-2) != call.key.sym_size(-2)) {
    return "Flash attention does not support the is_causal flag when seqlen_q != seqlen_k.";
  }
  if (!cardHas(Feature::FlashAttentionWideTraining) && needsBackward(call) && features > 192 &&
      (features <= 224 || call.dropout > 0)) {
    return "On this card flash attention cannot train with head_dim in (192, 224], or above with "
           "dropout.";
  }
  return isHalf(call.query) ? nullptr
                            : "Expected query, key and value to all be of dtype: {Half, BFloat16}.";
}

const char* obstacleToEfficient(const AttentionCall& call) {
  const c10::ScalarType dtype = call.query.scalar_type();
  const bool takesBfloat16 = cardHas(Feature::Bfloat16);
  if (dtype != at::kHalf && dtype != at::kFloat && (dtype != at::kBFloat16 || !takesBfloat16)) {
    return takesBfloat16
        ? "Expected query, key and value to all be of dtype: {Half, Float, BFloat16}."
        : "Expected query, key and value to all be of dtype: {Half, Float}.";
  }
  const int64_t alignment =
      isHalf(call.query) || cardHas(Feature::Tf32) ? 16 / call.query.element_size() : 1;
  for (const Tensor* tensor : {&call.query, &call.value}) {
    if (tensor->sym_size(-1) == 0 || tensor->sym_size(-1) % alignment != 0) {
      return "Mem efficient attention requires the last dimension of its inputs to fill a multiple "
             "of 16 bytes.";
    }
  }
  return nullptr;
}

const char* obstacleToCudnn(const AttentionCall& call) {
  if (!cardHas(Feature::CudnnAttention) || !at::globalContext().userEnabledCuDNN()) {
    return "cuDNN attention needs cuDNN, and a gpu architecture from sm80.";
  }
  const int64_t valueLimit = cardHas(Feature::CudnnAttention256) ? 256 : 128;
  const int64_t queryLimit = cardHas(Feature::CudnnAttention192) ? 192 : valueLimit;
  const c10::SymInt features = call.query.sym_size(-1);
  const c10::SymInt valueFeatures = call.value.sym_size(-1);
  if (features % 8 != 0 || valueFeatures % 8 != 0 || features > queryLimit ||
      valueFeatures > valueLimit) {
    return "cuDNN attention requires head_dim to be a multiple of 8, within the card's limit.";
  }
  if (call.key.sym_size(-2) == 1 || (call.query.sym_size(-2) == 1 && call.dropout != 0)) {
    return "cuDNN attention does not support one key, or one query with dropout.";
  }
  if (TORCH_VERSION_MINOR >= 16 && std::fmod(call.dropout * 16, 1) != 0) {
    return "cuDNN attention requires a dropout probability that is a multiple of 1/16.";
  }
  if (hasMask(call) && call.mask->requires_grad()) {
    return "cuDNN attention has no gradient for the mask.";
  }
  if (at::globalContext().deterministicAlgorithms() &&
      !at::globalContext().deterministicAlgorithmsWarnOnly()) {
    return "cuDNN attention is not deterministic.";
  }
  return isHalf(call.query) ? nullptr
                            : "Expected query, key and value to all be of dtype: {Half, BFloat16}.";
}

SDPBackend cudaChoice(const AttentionCall& call) {
  at::Context& context = at::globalContext();
  static const auto kInitialOrder = at::Context().sDPPriorityOrder();
  auto order = context.sDPPriorityOrder();
  if (order == kInitialOrder && cardHas(Feature::CudnnAttentionFirst)) {
    const auto cudnn = std::ranges::find(order, SDPBackend::cudnn_attention);
    std::rotate(order.begin(), cudnn, cudnn + 1);
  }
  for (const SDPBackend backend : order) {
    if (backend == SDPBackend::math ? context.userEnabledMathSDP()
                                    : obstacleTo(backend, call) == nullptr) {
      return backend;
    }
  }
  for (const auto& [backend, name] :
       {std::pair(SDPBackend::efficient_attention, "Memory efficient"),
        std::pair(SDPBackend::flash_attention, "Flash attention"),
        std::pair(SDPBackend::cudnn_attention, "cuDNN attention")}) {
    TORCH_WARN(name, " kernel not used because:");
    TORCH_WARN(obstacleTo(backend, call));
  }
  C10_THROW_ERROR(Error, "No available kernel. Aborting execution.");
}

/// With `forUser`, the answer names CUDA's kernel. Otherwise it is what core must call.
template <bool forUser>
int64_t choose(
    const Tensor& query,
    const Tensor& key,
    const Tensor& value,
    const std::optional<Tensor>& mask,
    double dropout,
    bool causal,
    std::optional<double> scale,
    bool grouped) {
  const AttentionCall call{query, key, value, mask, dropout, causal, grouped};
  const bool isTraced =
      c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FAKE).has_value();
  if (!isTraced && !query.is_nested()) {
    const SDPBackend backend = cudaChoice(call);
    // The scores of one query are too few to matter, and the fused operator decodes faster.
    const bool decodes = query.dim() == 4 && query.size(2) == 1 && !needsBackward(call);
    if (forUser || (backend == SDPBackend::math && !decodes)) {
      return static_cast<int64_t>(backend);
    }
  }
  return native::chooseAttention(query, key, value, mask, dropout, causal, scale, grouped);
}

} // namespace

const char* obstacleTo(SDPBackend backend, const AttentionCall& call) {
  const at::Context& context = at::globalContext();
  const auto check = [&](bool isEnabled, bool takesGroups, const auto& own) {
    const char* const reason =
        isEnabled ? obstacleToAll(call, takesGroups) : "It has been runtime disabled.";
    return reason != nullptr ? reason : own(call);
  };
  switch (backend) {
    case SDPBackend::flash_attention:
      return check(context.userEnabledFlashSDP(), true, obstacleToFlash);
    case SDPBackend::efficient_attention:
      return check(context.userEnabledMemEfficientSDP(), false, obstacleToEfficient);
    case SDPBackend::cudnn_attention:
      return check(context.userEnabledCuDNNSDP(), true, obstacleToCudnn);
    default:
      return "CUDA has no such kernel.";
  }
}

void chooseAttentionAsCuda(Registrations& registrations) {
  auto& stub = at::native::_fused_sdp_choice_stub;
  stub.set_privateuse1_dispatch_ptr(choose<false>);
  registrations.emplace_back(
      [&stub] { stub.set_privateuse1_dispatch_ptr(native::chooseAttention); });
  const QuietWarnings quiet; // Overriding a kernel is the purpose here.
  registrations.push_back(
      c10::Dispatcher::singleton().registerImpl(
          {"aten::_fused_sdp_choice", ""}, c10::DispatchKey::PrivateUse1,
          c10::KernelFunction::makeFromUnboxedFunction(TORCH_FN(choose<true>)), std::nullopt,
          nullptr, "openreg's attention rules"));
}

} // namespace openreg::cuda_mode

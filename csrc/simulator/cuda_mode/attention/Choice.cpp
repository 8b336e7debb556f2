#include "simulator/cuda_mode/attention/Choice.h"

#include <ATen/Context.h>
#include <ATen/ceil_div.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_scaled_dot_product_flash_attention.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/scaled_dot_product_attention_native.h>
#include <c10/util/env.h>
#include <torch/version.h>

#include "aten/composed/Attention.h"
#include "aten/rules/Vocabulary.h"
#include "simulator/cards/Card.h"
#include "simulator/cuda_mode/attention/Problem.h"

namespace openreg::attention {
namespace {

using at::SDPBackend;

/// Since torch 2.14, every fused kernel takes one key head for all, grouped heads, and no batch.
constexpr bool kSharesHeadsFreely = TORCH_VERSION_MINOR >= 14;
constexpr int64_t kGridLimit = 65535;

bool cardHas(Feature feature) {
  return cards::cardOrDefault().has(feature);
}

bool isHalfPrecision(const Tensor& tensor) {
  return rules::hasDtype(tensor, {at::kHalf, at::kBFloat16});
}

bool hasMask(const SdpaCall& call) {
  return call.mask && call.mask->defined();
}

bool needsBackward(const SdpaCall& call) {
  return c10::GradMode::is_enabled() &&
      (call.query.requires_grad() || call.key.requires_grad() || call.value.requires_grad());
}

bool isUnbatched(const SdpaCall& call) {
  const auto hasThree = [](const Tensor& each) { return !each.is_nested() && each.dim() == 3; };
  return kSharesHeadsFreely && hasThree(call.query) && hasThree(call.key) && hasThree(call.value);
}

SdpaCall batched(SdpaCall call) {
  if (isUnbatched(call)) {
    for (Tensor* tensor : {&call.query, &call.key, &call.value}) {
      *tensor = tensor->unsqueeze(0);
    }
    while (hasMask(call) && call.mask->dim() < 4) {
      call.mask = call.mask->unsqueeze(0);
    }
  }
  return call;
}

bool headsGoTogether(const SdpaCall& call, SDPBackend backend) {
  const c10::SymInt heads = call.query.sym_size(1);
  const c10::SymInt keyHeads = call.key.sym_size(1);
  const c10::SymInt valueHeads = call.value.sym_size(1);
  if (call.isGrouped && (kSharesHeadsFreely || backend != SDPBackend::efficient_attention)) {
    return keyHeads > 0 && valueHeads > 0 && heads % keyHeads == 0 && heads % valueHeads == 0 &&
        (keyHeads == valueHeads || backend == SDPBackend::cudnn_attention);
  }
  return keyHeads == valueHeads && (keyHeads == heads || (kSharesHeadsFreely && keyHeads == 1));
}

const char* obstacleToAll(const SdpaCall& call, SDPBackend backend) {
  const Tensor& query = call.query;
  const bool ignoresLoneFeature = backend != SDPBackend::efficient_attention;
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
    if (tensor->sym_stride(-1) != 1 && !(ignoresLoneFeature && query.sym_size(-1) == 1)) {
      return "All fused kernels require the last dimension of the input to have stride 1.";
    }
    if (tensor->sym_size(0) != query.sym_size(0)) {
      return "The fused kernels require query, key and value to have the same batch_size.";
    }
  }
  if (!headsGoTogether(call, backend)) {
    return "The fused kernels require query, key and value to have the same num_heads, or groups.";
  }
  if (query.sym_size(-1) != call.key.sym_size(-1)) {
    return "Query and key must have the same last dimension.";
  }
  if (hasMask(call) && (call.mask->dim() == 0 || call.mask->sym_stride(-1) != 1)) {
    return "All fused kernels require the last dimension of the mask to have stride 1.";
  }
  return nullptr;
}

bool exceedsGrid(const SdpaCall& call) {
  return call.query.sym_size(0) > kGridLimit || call.query.sym_size(1) > kGridLimit;
}

const char* obstacleToFlash(const SdpaCall& call) {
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
  if (exceedsGrid(call)) {
    return "Flash attention does not support batch size or num_heads greater than 65535.";
  }
  if (call.isCausal && call.query.sym_size(-2) != call.key.sym_size(-2)) {
    return "Flash attention does not support the is_causal flag when seqlen_q != seqlen_k.";
  }
  if (!cardHas(Feature::LargeSharedMemory) && needsBackward(call) && features > 192 &&
      (features <= 224 || call.dropout > 0)) {
    return "On this card flash attention cannot train with head_dim in (192, 224], or above with "
           "dropout.";
  }
  return isHalfPrecision(call.query)
      ? nullptr
      : "Expected query, key and value to all be of dtype: {Half, BFloat16}.";
}

/// Whether each row starts at a multiple of `alignment` elements.
bool hasAlignedRows(const Tensor& tensor, int64_t alignment) {
  for (int64_t dim = 0; dim < tensor.dim() - 1; ++dim) {
    if (tensor.sym_size(dim) > 1 && tensor.sym_stride(dim) % alignment != 0) {
      return false;
    }
  }
  return tensor.sym_storage_offset() % alignment == 0;
}

const char* obstacleToEfficient(const SdpaCall& call) {
  if (!rules::hasDtype(call.query, {at::kHalf, at::kFloat})) {
    if (!cardHas(Feature::Bfloat16)) {
      return "Expected query, key and value to all be of dtype: {Half, Float}.";
    }
    if (call.query.scalar_type() != at::kBFloat16) {
      return "Expected query, key and value to all be of dtype: {Half, Float, BFloat16}.";
    }
  }
  const int64_t alignment = efficientAlignment(call.query);
  for (const Tensor* tensor : {&call.query, &call.key, &call.value}) {
    if (tensor->sym_size(-1) == 0 || tensor->sym_size(-1) % alignment != 0) {
      return "Mem efficient attention requires the last dimension of its inputs to fill a multiple "
             "of 16 bytes.";
    }
    if (cardHas(Feature::Tf32) && !hasAlignedRows(*tensor, alignment)) {
      return "Mem efficient attention on sm80 or newer requires the offsets and strides of q, k "
             "and v to be aligned to 16 bytes.";
    }
  }
  return nullptr;
}

bool cudnnTakesFeatures(const SdpaCall& call) {
  const c10::SymInt features = call.query.sym_size(-1);
  const c10::SymInt valueFeatures = call.value.sym_size(-1);
  if (features % 8 != 0 || valueFeatures % 8 != 0) {
    return false;
  }
  if (features <= 128 && valueFeatures <= 128) {
    return true;
  }
  const bool hasBackward =
      (features == 192 && valueFeatures == 128) || (features == 256 && valueFeatures == 256);
  return cardHas(Feature::CudnnAttention256) && features <= 256 && valueFeatures <= 256 &&
      (hasBackward || !needsBackward(call));
}

const char* obstacleToCudnn(const SdpaCall& call) {
  if (!cardHas(Feature::CudnnAttention)) {
    return "cuDNN attention needs a gpu architecture from sm80.";
  }
  if (!cudnnTakesFeatures(call)) {
    return "cuDNN attention requires head_dim to be a multiple of 8, within the card's limit.";
  }
  if (exceedsGrid(call)) {
    return "cuDNN SDPA does not support batch size or num_heads greater than 65535.";
  }
  if (call.key.sym_size(-2) == 1 || (call.query.sym_size(-2) == 1 && call.dropout != 0)) {
    return "cuDNN attention does not support one key, or one query with dropout.";
  }
  if (TORCH_VERSION_MINOR >= 16 && std::fmod(call.dropout * 16, 1) != 0) {
    return "cuDNN attention requires a dropout probability that is a multiple of 1/16.";
  }
  if (hasMask(call) && (call.mask->requires_grad() || call.mask->dim() % 2 != 0)) {
    return "cuDNN attention takes a mask of 2 or 4 dimensions, and has no gradient for it.";
  }
  if (at::globalContext().deterministicAlgorithms() &&
      !at::globalContext().deterministicAlgorithmsWarnOnly()) {
    return "cuDNN attention is not deterministic.";
  }
  return isHalfPrecision(call.query)
      ? nullptr
      : "Expected query, key and value to all be of dtype: {Half, BFloat16}.";
}

auto priorityOrder() {
  static const auto kInitialOrder = at::Context().sDPPriorityOrder();
  static const bool kIsDeprioritized =
      c10::utils::check_env("TORCH_CUDNN_SDPA_DEPRIORITIZED").value_or(false);
  auto order = at::globalContext().sDPPriorityOrder();
  if (order == kInitialOrder && cardHas(Feature::CudnnAttentionFirst) && !kIsDeprioritized) {
    const auto cudnn = std::ranges::find(order, SDPBackend::cudnn_attention);
    std::rotate(order.begin(), cudnn, cudnn + 1);
  }
  return order;
}

SDPBackend cudaChoice(const SdpaCall& call) {
  for (const SDPBackend backend : priorityOrder()) {
    if (backend == SDPBackend::math ? at::globalContext().userEnabledMathSDP()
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

/// Without a card, dropout draws the CPU's numbers, which only the device's own operator does.
bool needsCpuNumbers(double dropout) {
  return dropout > 0 && profile().generator == GeneratorKind::Cpu;
}

/// With `isForUser`, the answer always names CUDA's kernel. Otherwise it is what core must call.
template <bool isForUser>
int64_t choose(
    const Tensor& query,
    const Tensor& key,
    const Tensor& value,
    const std::optional<Tensor>& mask,
    double dropout,
    bool isCausal,
    std::optional<double> scale,
    bool isGrouped) {
  if (!query.is_nested()) {
    const SDPBackend backend = cudaChoice({query, key, value, mask, dropout, isCausal, isGrouped});
    if (isForUser || backend == SDPBackend::math || !needsCpuNumbers(dropout)) {
      return static_cast<int64_t>(backend);
    }
  }
  return native::chooseAttention(query, key, value, mask, dropout, isCausal, scale, isGrouped);
}

/// Flash attention takes features in multiples of 8, so others are padded with zeros. Rows that
/// are not aligned are copied.
Tensor callFlash(const SdpaCall& given, std::optional<double> scale) {
  const SdpaCall call = batched(given);
  const int64_t features = call.query.sym_size(-1).guard_int(__FILE__, __LINE__);
  const int64_t padding = at::round_up<int64_t>(features, 8) - features;
  const auto padded = [&](const Tensor& tensor) {
    if (padding > 0) {
      return at::constant_pad_nd(tensor, {0, padding});
    }
    return hasAlignedRows(tensor, 8) ? tensor : tensor.clone(at::MemoryFormat::Contiguous);
  };
  const std::array operands{padded(call.query), padded(call.key), padded(call.value)};
  Tensor output = std::get<0>(at::_scaled_dot_product_flash_attention(
      operands[0], operands[1], operands[2], call.dropout, call.isCausal, false,
      scaleFor(call.query, scale)));
  output = padding == 0 ? output : output.slice(-1, 0, features);
  return isUnbatched(given) ? output.squeeze(0) : output;
}

/// Core calls the other kernels on any device, but gives flash attention only to CUDA's.
Tensor scaledDotProductAttention(
    const Tensor& query,
    const Tensor& key,
    const Tensor& value,
    const std::optional<Tensor>& mask,
    double dropout,
    bool isCausal,
    std::optional<double> scale,
    bool isGrouped) {
  const auto callCore = [&] {
    return at::native::scaled_dot_product_attention(
        query, key, value, mask, dropout, isCausal, scale, isGrouped);
  };
  const SdpaCall call{query, key, value, mask, dropout, isCausal, isGrouped};
  const auto takes = [&](SDPBackend backend) {
    return obstacleTo(backend, call) == nullptr && cudaChoice(call) == backend;
  };
  if (!query.is_privateuseone() || query.is_nested() ||
      TORCH_GUARD_OR_FALSE(query.sym_numel().sym_eq(0))) {
    return callCore();
  }
  if (!needsCpuNumbers(dropout)) {
    return takes(SDPBackend::flash_attention) ? callFlash(call, scale) : callCore();
  }
  const Tensor output = callCore();
  if (takes(SDPBackend::efficient_attention)) {
    return output.transpose(-3, -2).contiguous().transpose(-3, -2);
  }
  return takes(SDPBackend::flash_attention) ? at::empty_like(query).copy_(output) : output;
}

} // namespace

int64_t efficientAlignment(const Tensor& query) {
  const bool usesTensorCores = isHalfPrecision(query) || cardHas(Feature::Tf32);
  return usesTensorCores ? 16 / query.element_size() : 1;
}

const char* obstacleTo(SDPBackend backend, SdpaCall call) {
  const at::Context& context = at::globalContext();
  const auto check = [&](bool isEnabled, const auto& obstacleToOwn) {
    if (!isEnabled) {
      return "It has been runtime disabled.";
    }
    call = batched(std::move(call));
    const char* const reason = obstacleToAll(call, backend);
    return reason != nullptr ? reason : obstacleToOwn(call);
  };
  switch (backend) {
    case SDPBackend::flash_attention:
      return check(context.userEnabledFlashSDP(), obstacleToFlash);
    case SDPBackend::efficient_attention:
      return check(context.userEnabledMemEfficientSDP(), obstacleToEfficient);
    case SDPBackend::cudnn_attention:
      return check(context.userEnabledCuDNNSDP(), obstacleToCudnn);
    default:
      return "CUDA has no such kernel.";
  }
}

void chooseAsCuda(Registrations& registrations) {
  using c10::DispatchKey;
  using c10::KernelFunction;
  auto& stub = at::native::_fused_sdp_choice_stub;
  stub.set_privateuse1_dispatch_ptr(choose<false>);
  registrations.emplace_back(
      [&stub] { stub.set_privateuse1_dispatch_ptr(native::chooseAttention); });
  registrations.push_back(overrideKernel(
      {"aten::_fused_sdp_choice", ""}, DispatchKey::PrivateUse1,
      KernelFunction::makeFromUnboxedFunction(TORCH_FN(choose<true>))));
  // A tracer that decomposes the operator calls the last by name.
  for (const DispatchKey key :
       {DispatchKey::AutogradPrivateUse1, DispatchKey::PrivateUse1,
        DispatchKey::CompositeImplicitAutograd}) {
    registrations.push_back(overrideKernel(
        {"aten::scaled_dot_product_attention", ""}, key,
        KernelFunction::makeFromUnboxedFunction(TORCH_FN(scaledDotProductAttention))));
  }
}

} // namespace openreg::attention

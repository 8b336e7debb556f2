// Which of the CPU's kernels are slow or inexact for 16-bit floats, and how their calls may be cut.
// See Note [Half precision].
#include <algorithm>

#include "aten/fallback/Chain.h"
#include "native/HalfProducts.h"
#include "runtime/Profile.h"
#include "simulator/widening/Bernoulli.h"
#include "simulator/widening/Blocks.h"
#include "simulator/widening/Products.h"

namespace openreg::widening {
namespace {

using Names = std::initializer_list<std::string_view>;

using Results = std::initializer_list<size_t>;

struct Widened {
  std::string_view op;
  /// Whether the CPU's own kernel is good enough for a dtype.
  bool (*keepsCpuKernel)(c10::ScalarType);
  // The fields of `Blocking`, with arguments by name and results by position.
  Names batched;
  std::string_view heads;
  Names mayBeFloat;
  Results summed;
  Results stayFloat;
  /// An argument that a widened forward leaves in float32, and the CPU's backward then refuses.
  std::string_view saved;
};

/// oneDNN trains a recurrent layer in bfloat16 alone. Its backward must find the workspace in the
/// dtype that it left it in, so no setting may change the answer.
bool oneDnnHasRecurrentLayerFor(c10::ScalarType dtype) {
  return dtype == at::kBFloat16 && native::hostHasInstructionsFor(dtype);
}

/// For a kernel that keeps sums or statistics in 16 bits, where CUDA's uses float32. A tolerance
/// that was set on a GPU would fail.
bool isOutsideCudaMode(c10::ScalarType /*dtype*/) {
  return profile().level == Level::Device;
}

const std::initializer_list<Widened> kWidened{
    {.op = "aten::convolution", .keepsCpuKernel = native::cpuIsFastIn, .batched = {"input"}},
    {.op = "aten::_convolution", .keepsCpuKernel = native::cpuIsFastIn, .batched = {"input"}},
    {.op = "aten::convolution_backward",
     .keepsCpuKernel = native::cpuIsFastIn,
     .batched = {"grad_output", "input"},
     .summed = {1, 2}},
    {.op = "aten::_scaled_dot_product_flash_attention_for_cpu",
     .keepsCpuKernel = native::hostHasTilesFor,
     .batched = {"query", "key", "value", "attn_mask"},
     .heads = "key",
     .mayBeFloat = {"attn_mask"},
     .stayFloat = {1}},
    {.op = "aten::_scaled_dot_product_flash_attention_for_cpu_backward",
     .keepsCpuKernel = native::hostHasTilesFor,
     .batched = {"grad_out", "query", "key", "value", "out", "logsumexp", "attn_mask"},
     .heads = "key",
     .mayBeFloat = {"logsumexp", "attn_mask"}},
    {.op = "aten::mkldnn_rnn_layer", .keepsCpuKernel = oneDnnHasRecurrentLayerFor},
    {.op = "aten::mkldnn_rnn_layer_backward", .keepsCpuKernel = oneDnnHasRecurrentLayerFor},
    {.op = "aten::native_layer_norm", .keepsCpuKernel = isOutsideCudaMode, .stayFloat = {1, 2}},
    {.op = "aten::native_layer_norm_backward",
     .keepsCpuKernel = isOutsideCudaMode,
     .mayBeFloat = {"mean", "rstd"},
     .saved = "mean"},
    {.op = "aten::embedding_dense_backward", .keepsCpuKernel = isOutsideCudaMode},
    {.op = "aten::_addmm_activation", .keepsCpuKernel = native::cpuIsFastIn},
    {.op = "aten::_native_multi_head_attention", .keepsCpuKernel = native::cpuIsFastIn},
    {.op = "aten::_transformer_encoder_layer_fwd", .keepsCpuKernel = native::cpuIsFastIn},
};

HostKernel findBlocked(const c10::OperatorHandle& op) {
  const auto* const row = std::ranges::find(kWidened, op.operator_name().name, &Widened::op);
  if (row == kWidened.end() || !op.operator_name().overload_name.empty()) {
    return nullptr;
  }
  const auto positionsOf = [&](Names names) {
    Positions positions;
    for (const std::string_view name : names) {
      positions.set(op.schema().argumentIndexWithName(name).value());
    }
    return positions;
  };
  const auto setOf = [](Results results) {
    Positions positions;
    for (const size_t position : results) {
      positions.set(position);
    }
    return positions;
  };
  const Blocking blocking{
      positionsOf(row->batched), op.schema().argumentIndexWithName(row->heads),
      positionsOf(row->mayBeFloat), setOf(row->summed), setOf(row->stayFloat)};
  const auto saved = op.schema().argumentIndexWithName(row->saved);
  return [blocking, row, saved](const c10::OperatorHandle& op, c10::Stack& stack) {
    const auto arguments = torch::jit::last(stack, op.schema().arguments().size());
    const at::Tensor& first = arguments.front().toTensor();
    if (!first.defined() || !native::isHalf(first.scalar_type())) {
      return false;
    }
    const bool wasWidened = saved && arguments[*saved].toTensor().dtype() == at::kFloat;
    return (wasWidened || !row->keepsCpuKernel(first.scalar_type())) &&
        computeInBlocks(op, stack, blocking);
  };
}

struct FasterKernels final : FallbackHandler {
  FasterKernels() : FallbackHandler(Tier::Kernel) {}

  FallbackStep stepFor(const c10::OperatorHandle& op) override {
    for (const auto find : {findProduct, findBlocked, findBernoulli}) {
      if (HostKernel kernel = find(op)) {
        return [kernel](const HostCall& call, Next next) {
          const bool isDense = call.keys.highestPriorityTypeId() == c10::DispatchKey::CPU;
          if (!isDense || !kernel(call.op, call.stack)) {
            next();
          }
        };
      }
    }
    return nullptr;
  }
};

const bool fasterKernelsAreAttached = fallbackHandlers.attach(*new FasterKernels());

} // namespace
} // namespace openreg::widening

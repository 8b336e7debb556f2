// Which of the CPU's kernels are slow or inexact for 16-bit floats, and how their calls may be cut.
// See Note [Half precision].
#include <algorithm>

#include "aten/fallback/FallbackPlan.h"
#include "native/HalfProducts.h"
#include "runtime/Error.h"
#include "simulator/widening/Bernoulli.h"
#include "simulator/widening/Blocks.h"
#include "simulator/widening/Products.h"

namespace openreg::widening {
namespace {

using Names = std::initializer_list<std::string_view>;

struct Widened {
  std::string_view op;
  bool (*cpuWillDo)(c10::ScalarType);
  // The fields of `Blocking`, with arguments by name and results as bits.
  Names batched;
  std::string_view heads;
  Names mayBeFloat;
  Positions summed;
  Positions stayFloat;
  /// An argument that a widened forward leaves in float32, and the CPU's backward then refuses.
  std::string_view saved;
};

/// oneDNN trains a recurrent layer in bfloat16 alone. Its backward must find the workspace in the
/// dtype that it left it in, so no setting may change the answer.
bool oneDnnRecurs(c10::ScalarType dtype) {
  return dtype == at::kBFloat16 && native::hostHasInstructionsFor(dtype);
}

/// For a kernel that keeps sums or statistics in 16 bits, where CUDA's uses float32. A tolerance
/// that was set on a GPU would fail.
bool isNotPosingAsCuda(c10::ScalarType /*dtype*/) {
  return std::string_view(deviceAlias()) == "openreg";
}

const std::initializer_list<Widened> kWidened{
    {.op = "aten::convolution", .cpuWillDo = native::cpuIsFastIn, .batched = {"input"}},
    {.op = "aten::_convolution", .cpuWillDo = native::cpuIsFastIn, .batched = {"input"}},
    {.op = "aten::convolution_backward",
     .cpuWillDo = native::cpuIsFastIn,
     .batched = {"grad_output", "input"},
     .summed = 0b110},
    {.op = "aten::_scaled_dot_product_flash_attention_for_cpu",
     .cpuWillDo = native::hostHasTilesFor,
     .batched = {"query", "key", "value", "attn_mask"},
     .heads = "key",
     .mayBeFloat = {"attn_mask"},
     .stayFloat = 0b10},
    {.op = "aten::_scaled_dot_product_flash_attention_for_cpu_backward",
     .cpuWillDo = native::hostHasTilesFor,
     .batched = {"grad_out", "query", "key", "value", "out", "logsumexp", "attn_mask"},
     .heads = "key",
     .mayBeFloat = {"logsumexp", "attn_mask"}},
    {.op = "aten::mkldnn_rnn_layer", .cpuWillDo = oneDnnRecurs},
    {.op = "aten::mkldnn_rnn_layer_backward", .cpuWillDo = oneDnnRecurs},
    {.op = "aten::native_layer_norm", .cpuWillDo = isNotPosingAsCuda, .stayFloat = 0b110},
    {.op = "aten::native_layer_norm_backward",
     .cpuWillDo = isNotPosingAsCuda,
     .mayBeFloat = {"mean", "rstd"},
     .saved = "mean"},
    {.op = "aten::embedding_dense_backward", .cpuWillDo = isNotPosingAsCuda},
    {.op = "aten::_addmm_activation", .cpuWillDo = native::cpuIsFastIn},
    {.op = "aten::_native_multi_head_attention", .cpuWillDo = native::cpuIsFastIn},
    {.op = "aten::_transformer_encoder_layer_fwd", .cpuWillDo = native::cpuIsFastIn},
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
  const Blocking blocking{
      positionsOf(row->batched), op.schema().argumentIndexWithName(row->heads),
      positionsOf(row->mayBeFloat), row->summed, row->stayFloat};
  const auto saved = op.schema().argumentIndexWithName(row->saved);
  return [blocking, row, saved](const c10::OperatorHandle& op, c10::Stack& stack) {
    const auto arguments = torch::jit::last(stack, op.schema().arguments().size());
    const at::Tensor& first = arguments.front().toTensor();
    if (!first.defined() || !native::isHalf(first.scalar_type())) {
      return false;
    }
    const bool wasWidened = saved && arguments[*saved].toTensor().dtype() == at::kFloat;
    return (wasWidened || !row->cpuWillDo(first.scalar_type())) &&
        computeInBlocks(op, stack, blocking);
  };
}

} // namespace
} // namespace openreg::widening

openreg::HostKernel openreg::findHostKernel(const c10::OperatorHandle& op) {
  for (const auto find : {widening::findProduct, widening::findBlocked, widening::findBernoulli}) {
    if (HostKernel kernel = find(op)) {
      return kernel;
    }
  }
  return nullptr;
}

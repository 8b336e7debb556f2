// CPU kernels that write `out=` as if it had the strides that they would have given it. That puts
// the values in the wrong places, and overwrites the gaps between them. So a call with strided
// tensors goes to the functional overload, whose results are then copied.
#include <c10/util/strides.h>

#include <algorithm>
#include <array>

#include "aten/composed/Composed.h"
#include "aten/fallback/Chain.h"
#include "aten/fallback/Layouts.h"

namespace openreg {
namespace {

/// A test tries every operator that OpInfo reaches, and names any that is missing here.
constexpr auto kIgnoreStrides = std::to_array<std::string_view>({
    "aten::_batch_norm_with_update",
    "aten::_compute_linear_combination",
    "aten::_convert_indices_from_coo_to_csr",
    "aten::_log_softmax",
    "aten::_log_softmax_backward_data",
    "aten::_native_batch_norm_legit",
    "aten::_softmax",
    "aten::_softmax_backward_data",
    "aten::adaptive_avg_pool3d",
    "aten::adaptive_avg_pool3d_backward",
    "aten::adaptive_max_pool3d",
    "aten::adaptive_max_pool3d_backward",
    "aten::avg_pool3d",
    "aten::avg_pool3d_backward",
    "aten::col2im",
    "aten::fractional_max_pool2d",
    "aten::fractional_max_pool2d_backward",
    "aten::fractional_max_pool3d",
    "aten::fractional_max_pool3d_backward",
    "aten::gelu",
    "aten::im2col",
    "aten::linalg_lu",
    "aten::lu_unpack",
    "aten::narrow_copy",
    "aten::native_batch_norm",
    "aten::slow_conv_transpose2d",
    "aten::slow_conv_transpose3d",
    "aten::tril",
    "aten::triu",
    "aten::upsample_bicubic2d_backward",
});

/// The functional overload, if `op` is the `out=` one of such a kernel.
std::optional<c10::OperatorHandle> findSaferOverload(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  if (std::ranges::count(kIgnoreStrides, schema.name()) == 0 ||
      !schema.arguments().back().is_out()) {
    return std::nullopt;
  }
  // `no_stats_out` goes with `no_stats`, and `out`, `output` and `grad_input` with no name.
  const std::string& overload = schema.overload_name();
  const std::string functional =
      overload.ends_with("_out") ? overload.substr(0, overload.rfind('_')) : "";
  auto& dispatcher = c10::Dispatcher::singleton();
  if (auto found = dispatcher.findSchema({schema.name(), functional})) {
    return found;
  }
  std::string privateName = schema.name();
  return dispatcher.findSchema({privateName.insert(std::size("aten::") - 1, "_"), functional});
}

/// Returns false, with `stack` as it was, if the CPU's kernel can be trusted with this call.
bool writeThroughCopy(
    const c10::OperatorHandle& op, const c10::OperatorHandle& functional, c10::Stack& stack) {
  // Not `is_contiguous`: some kernels are misled by the stride of a dimension of size 1.
  const auto isStrided = [](const c10::IValue& value) {
    return value.isTensor() && value.toTensor().defined() && isPlain(value.toTensor()) &&
        value.toTensor().strides() !=
        c10::IntArrayRef(c10::contiguous_strides(value.toTensor().sizes()));
  };
  if (std::ranges::none_of(torch::jit::last(stack, op.schema().arguments().size()), isStrided)) {
    return false;
  }
  // Batch norm only confuses one memory format with another. With gaps it is right, and keeping
  // to its kernel keeps the CPU's rounding.
  const size_t count = op.schema().returns().size();
  if (op.schema().name().find("batch_norm") != std::string::npos &&
      !torch::jit::peek(stack, 0, count).toTensor().is_non_overlapping_and_dense()) {
    return false;
  }
  const ComposedScope scope(op);
  std::vector<c10::IValue> outputs = torch::jit::pop(stack, count);
  functional.callBoxed(stack);
  for (size_t index = 0; index < count; ++index) {
    c10::IValue& result = torch::jit::peek(stack, index, count);
    result = writeOut(outputs[index].toTensor(), result.toTensor());
  }
  return true;
}

struct StridedOutputs final : FallbackHandler {
  StridedOutputs() : FallbackHandler(Tier::Strides) {}

  FallbackStep stepFor(const c10::OperatorHandle& op) override {
    const std::optional<c10::OperatorHandle> functional = findSaferOverload(op);
    if (!functional) {
      return nullptr;
    }
    return [functional](const HostCall& call, Next next) {
      if (!writeThroughCopy(call.op, *functional, call.stack)) {
        next();
      }
    };
  }
};

const bool stridedOutputsAreAttached = fallbackHandlers.attach(*new StridedOutputs());

} // namespace
} // namespace openreg

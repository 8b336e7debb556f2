// Dtypes that an operator's CUDA kernel takes and its CPU kernel does not: the `takes` and
// `adapter` of rules.yaml. The fallback asks here first, so these operators need no registration of
// their own, and a native kernel replaces any of them as it would replace another.
#include <ATen/ops/empty_like.h>

#include <algorithm>
#include <map>
#include <span>

#include "aten/composed/Composed.h"
#include "aten/composed/StridedOutputs.h"
#include "aten/fallback/FallbackPlan.h"

namespace openreg {
namespace {

using at::Tensor;
using c10::IValue;
using c10::OperatorHandle;
using c10::ScalarType;
using c10::Stack;

std::span<IValue> top(Stack* stack, size_t count) {
  return std::span(*stack).last(count);
}

std::span<IValue> argumentsOf(const OperatorHandle& op, Stack* stack) {
  return top(stack, op.schema().arguments().size());
}

bool hasDtype(const IValue& value, ScalarType dtype) {
  return value.isTensor() && value.toTensor().defined() && value.toTensor().scalar_type() == dtype;
}

/// Calls `op` with its `narrow` tensors made `wide`, and converts back what it writes and returns.
void callWidened(const OperatorHandle& op, Stack* stack, ScalarType narrow, ScalarType wide) {
  struct Written {
    Tensor original;
    Tensor copy;
  };
  std::vector<Written> written;
  const std::span<IValue> values = argumentsOf(op, stack);
  for (size_t index = 0; index < values.size(); ++index) {
    if (hasDtype(values[index], narrow)) {
      const c10::Argument& argument = op.schema().arguments()[index];
      const Tensor original = values[index].toTensor();
      const Tensor copy = argument.is_out() ? at::empty_like(original, wide) : original.to(wide);
      if (argument.alias_info() != nullptr && argument.alias_info()->isWrite()) {
        written.push_back({original, copy});
      }
      values[index] = copy;
    }
  }

  op.callBoxed(stack);

  for (auto& [original, copy] : written) {
    writeOut(original, copy.to(narrow));
  }
  for (IValue& result : top(stack, op.schema().returns().size())) {
    if (hasDtype(result, wide)) {
      const auto found = std::ranges::find_if(
          written, [&](const Written& entry) { return entry.copy.is_same(result.toTensor()); });
      result = found != written.end() ? found->original : result.toTensor().to(narrow);
    }
  }
}

ScalarType widerThan(ScalarType dtype) {
  if (dtype == at::kBool) {
    return at::kByte;
  }
  return c10::isIntegralType(dtype, /*includeBool=*/false) ? at::kDouble : at::kFloat;
}

/// Computes in a wider dtype when the first tensor's `isNarrow`.
bool widen(const OperatorHandle& op, Stack* stack, c10::function_ref<bool(ScalarType)> isNarrow) {
  const std::span<IValue> values = argumentsOf(op, stack);
  const ScalarType dtype =
      std::ranges::find_if(values, &IValue::isTensor)->toTensor().scalar_type();
  const ScalarType wide = widerThan(dtype);
  // A call that mixes the two is a mistake, which widening would hide.
  if (!isNarrow(dtype) ||
      std::ranges::any_of(values, [&](const IValue& value) { return hasDtype(value, wide); })) {
    return false;
  }
  const ComposedScope scope(op, *stack);
  callWidened(op, stack, dtype, wide);
  return true;
}

/// `(self, dim, half_to_float)`: a float32 result from a float16 input.
bool softmax(const OperatorHandle& op, Stack* stack) {
  const std::span<IValue> values = argumentsOf(op, stack);
  if (!values[2].toBool()) {
    return false;
  }
  const ComposedScope scope(op, *stack);
  checkDtype(values[0].toTensor(), "self", at::kHalf);
  values[0] = widened(values[0].toTensor());
  values[2] = false;
  op.callBoxed(stack);
  return true;
}

/// `(grad_output, output, dim, input_dtype)`: the float16 gradient of the above.
bool softmaxBackward(const OperatorHandle& op, Stack* stack) {
  const std::span<IValue> values = argumentsOf(op, stack);
  if (!hasDtype(values[0], at::kFloat) || values[3].toScalarType() != at::kHalf) {
    return false;
  }
  const ComposedScope scope(op, *stack);
  values[3] = at::kFloat;
  callWidened(op, stack, at::kHalf, at::kFloat);
  return true;
}

/// `sum` takes the same arguments. A complex number is NaN if either part is.
bool complexNansum(const OperatorHandle& op, Stack* stack) {
  IValue& self = argumentsOf(op, stack)[0];
  if (!self.toTensor().is_complex()) {
    return false;
  }
  const ComposedScope scope(op, *stack);
  self = self.toTensor().masked_fill(self.toTensor().isnan(), 0);
  const char* overload = op.schema().overload_name().empty() ? "dim_IntList" : "IntList_out";
  c10::Dispatcher::singleton().findSchemaOrThrow("aten::sum", overload).callBoxed(stack);
  return true;
}

/// The CPU multiplies dense and COO matrices of 16-bit floats itself, but not compressed ones.
bool compressedHalves(const OperatorHandle& op, Stack* stack) {
  const auto isCompressed = [](const IValue& value) {
    return value.isTensor() && value.toTensor().key_set().has(c10::DispatchKey::SparseCsr);
  };
  return std::ranges::any_of(argumentsOf(op, stack), isCompressed) &&
      widen(op, stack,
            [](ScalarType dtype) { return dtype == at::kHalf || dtype == at::kBFloat16; });
}

/// Each value's bin, or -1, worked out on the host. The last bin includes `high`.
Tensor exactBins(const Tensor& values, int64_t bins, __int128 low, __int128 high) {
  const Tensor result = values.to(at::kCPU).contiguous();
  for (int64_t& value : std::span(result.mutable_data_ptr<int64_t>(), result.numel())) {
    const auto bin = static_cast<int64_t>((value - low) * bins / (high - low));
    value = value < low || value > high ? -1 : std::min(bin, bins - 1);
  }
  return result.to(values.device());
}

/// `(self, bins, min, max)`. float64 would round integers past 2^53, such as timestamps, so those
/// are replaced by the numbers of their bins.
bool integerHistogram(const OperatorHandle& op, Stack* stack) {
  const std::span<IValue> values = argumentsOf(op, stack);
  if (hasDtype(values[0], at::kLong) && values[2].isInt() && values[3].isInt()) {
    const ComposedScope scope(op, *stack);
    const Tensor self = values[0].toTensor();
    const bool isGiven = values[2].toInt() != values[3].toInt() || self.numel() == 0;
    const __int128 low = isGiven ? values[2].toInt() : self.min().item<int64_t>();
    const __int128 high = isGiven ? values[3].toInt() : self.max().item<int64_t>();
    constexpr int64_t kExact = int64_t{1} << 52;
    if (low <= high && (high > kExact || low < -kExact)) {
      const int widening = low == high ? 1 : 0; // As torch does for a range of one value.
      values[0] = exactBins(self, values[1].toInt(), low - widening, high + widening);
      values[2] = 0;
      values[3] = values[1];
    }
  }
  return widen(op, stack, [](ScalarType dtype) {
    return c10::isIntegralType(dtype, /*includeBool=*/false);
  });
}

Adapter adapterForDtypes(const Rule& rule) {
  static const auto& kNamed = *new std::map<std::string_view, Adapter>{
      {"complexNansum", complexNansum},
      {"compressedHalves", compressedHalves},
      {"integerHistogram", integerHistogram},
      {"softmax", softmax},
      {"softmaxBackward", softmaxBackward}};
  if (!rule.adapter.empty()) {
    TORCH_CHECK(kNamed.contains(rule.adapter), "rules.yaml names no adapter: ", rule.adapter);
    return kNamed.at(rule.adapter);
  }
  if (rule.takes.none()) {
    return nullptr;
  }
  return [takes = rule.takes](const OperatorHandle& op, Stack* stack) {
    return widen(op, stack, [&](ScalarType dtype) { return takes[static_cast<size_t>(dtype)]; });
  };
}

} // namespace

Adapter findAdapter(const c10::OperatorHandle& op, const Rule& rule) {
  Adapter forDtypes = adapterForDtypes(rule);
  const std::optional<OperatorHandle> safer = findSaferOverload(op);
  if (!safer) {
    return forDtypes;
  }
  return [forDtypes, safer](const OperatorHandle& op, Stack* stack) {
    return (forDtypes && forDtypes(op, stack)) || writeThroughCopy(op, *safer, *stack);
  };
}

} // namespace openreg

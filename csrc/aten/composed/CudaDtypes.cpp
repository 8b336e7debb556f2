// Dtypes that an operator's CUDA kernel takes and its CPU kernel does not: the `takes` and
// `adapter` of rules.yaml. They are steps of the fallback's chain, so they work on CPU tensors, and
// a native kernel replaces any of them as it would replace the CPU's.
#include <ATen/ops/empty_like.h>

#include <algorithm>
#include <array>
#include <span>

#include "aten/composed/Composed.h"
#include "aten/fallback/Chain.h"
#include "aten/rules/Rules.h"
#include "runtime/Settings.h"

namespace openreg::adapters {
namespace {

using at::Tensor;
using c10::IValue;
using c10::ScalarType;

bool hasDtype(const IValue& value, ScalarType dtype) {
  return value.isTensor() && value.toTensor().defined() && value.toTensor().scalar_type() == dtype;
}

/// Computes the call with its `narrow` tensors made `wide`, and converts back what it writes and
/// returns.
void computeWidened(const HostCall& call, Next next, ScalarType narrow, ScalarType wide) {
  struct Written {
    Tensor original;
    Tensor copy;
  };
  std::vector<Written> written;
  const std::span<IValue> values = call.arguments();
  for (size_t index = 0; index < values.size(); ++index) {
    if (hasDtype(values[index], narrow)) {
      const c10::Argument& argument = call.op.schema().arguments()[index];
      const Tensor original = values[index].toTensor();
      const Tensor copy = argument.is_out() ? at::empty_like(original, wide) : original.to(wide);
      if (argument.alias_info() != nullptr && argument.alias_info()->isWrite()) {
        written.push_back({original, copy});
      }
      values[index] = copy;
    }
  }

  next();

  for (auto& [original, copy] : written) {
    writeOut(original, copy.to(narrow));
  }
  for (IValue& result : call.results()) {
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

DtypeSet setOf(std::initializer_list<ScalarType> dtypes) {
  DtypeSet set;
  for (const ScalarType dtype : dtypes) {
    set.set(static_cast<size_t>(dtype));
  }
  return set;
}

/// Computes in a wider dtype if the first tensor has one of `narrowDtypes`.
void widen(const HostCall& call, Next next, const DtypeSet& narrowDtypes) {
  const std::span<IValue> values = call.arguments();
  const ScalarType dtype =
      std::ranges::find_if(values, &IValue::isTensor)->toTensor().scalar_type();
  const ScalarType wide = widerThan(dtype);
  // A call that mixes the two is a mistake, which widening would hide.
  if (!narrowDtypes[static_cast<size_t>(dtype)] ||
      std::ranges::any_of(values, [&](const IValue& value) { return hasDtype(value, wide); })) {
    next();
    return;
  }
  const ComposedScope scope(call.op);
  computeWidened(call, next, dtype, wide);
}

/// `(self, dim, half_to_float)`: a float32 result from a float16 input.
void softmax(const HostCall& call, Next next) {
  const std::span<IValue> values = call.arguments();
  if (values[2].toBool()) {
    const ComposedScope scope(call.op);
    checkDtype(values[0].toTensor(), "self", at::kHalf);
    values[0] = widened(values[0].toTensor());
    values[2] = false;
  }
  next();
}

/// `(grad_output, output, dim, input_dtype)`: the float16 gradient of the above.
void softmaxBackward(const HostCall& call, Next next) {
  const std::span<IValue> values = call.arguments();
  if (!hasDtype(values[0], at::kFloat) || values[3].toScalarType() != at::kHalf) {
    next();
    return;
  }
  const ComposedScope scope(call.op);
  values[3] = at::kFloat;
  computeWidened(call, next, at::kHalf, at::kFloat);
}

/// `sum` takes the same arguments. A complex number is NaN if either part is.
void complexNansum(const HostCall& call, Next next) {
  IValue& self = call.arguments()[0];
  if (!self.toTensor().is_complex()) {
    next();
    return;
  }
  self = self.toTensor().masked_fill(self.toTensor().isnan(), 0);
  const bool hasOut = !call.op.schema().overload_name().empty();
  findOperator(hasOut ? "aten::sum.IntList_out" : "aten::sum.dim_IntList").callBoxed(call.stack);
}

/// The CPU multiplies dense and COO matrices of 16-bit floats itself, but not compressed ones.
void compressedHalves(const HostCall& call, Next next) {
  if (call.keys.has(c10::DispatchKey::SparseCsr)) {
    widen(call, next, setOf({at::kHalf, at::kBFloat16}));
  } else {
    next();
  }
}

/// Each value's bin, or -1. The last bin includes `high`.
Tensor exactBins(const Tensor& values, int64_t bins, __int128 low, __int128 high) {
  const Tensor result = values.clone(at::MemoryFormat::Contiguous);
  for (int64_t& value : std::span(result.mutable_data_ptr<int64_t>(), result.numel())) {
    const auto bin = static_cast<int64_t>((value - low) * bins / (high - low));
    value = value < low || value > high ? -1 : std::min(bin, bins - 1);
  }
  return result;
}

/// `(self, bins, min, max)`. float64 would round integers past 2^53, such as timestamps, so those
/// are replaced by the numbers of their bins.
void integerHistogram(const HostCall& call, Next next) {
  const std::span<IValue> values = call.arguments();
  if (hasDtype(values[0], at::kLong) && values[2].isInt() && values[3].isInt()) {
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
  widen(call, next, setOf({at::kByte, at::kChar, at::kShort, at::kInt, at::kLong}));
}

struct Adaptation {
  std::string_view op;
  DtypeSet takes;
  void (*adapter)(const HostCall& call, Next next) = nullptr;
};

#include "generated/Adapters.inc" // kAdaptations.

struct DtypeAdapters final : FallbackHandler {
  DtypeAdapters() : FallbackHandler(Tier::Dtypes) {}

  FallbackStep stepFor(const c10::OperatorHandle& op) override {
    const std::string name = c10::toString(op.operator_name());
    const auto* const row = std::ranges::find(kAdaptations, name, &Adaptation::op);
    if (row == kAdaptations.end()) {
      return nullptr;
    }
    if (row->adapter != nullptr) {
      return row->adapter;
    }
    return [row](const HostCall& call, Next next) { widen(call, next, row->takes); };
  }
};

const bool dtypeAdaptersAreAttached = fallbackHandlers.attach(*new DtypeAdapters());

} // namespace
} // namespace openreg::adapters

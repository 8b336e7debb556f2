// Dtypes that an operator's CUDA kernel takes and its CPU kernel does not. See Adapters.h.
#include <ATen/ops/empty_like.h>

#include <algorithm>
#include <span>

#include "aten/composed/Adapters.h"
#include "aten/composed/Composed.h"
#include "aten/fallback/Arguments.h"
#include "aten/rules/Vocabulary.h"

namespace openreg::adapters {
namespace {

using at::Tensor;
using c10::IValue;
using c10::ScalarType;

bool hasDtype(const IValue& value, ScalarType dtype) {
  return value.isTensor() && value.toTensor().defined() && value.toTensor().scalar_type() == dtype;
}

/// A dtype and the one that stands in for it. float16 and complex32 go together, since an operator
/// may turn one into the other.
class Substitution {
 public:
  explicit Substitution(ScalarType narrow) : narrow_(c10::toRealValueType(narrow)) {
    if (narrow == at::kBool) {
      wide_ = at::kByte;
    } else if (c10::isIntegralType(narrow, /*includeBool=*/false)) {
      wide_ = at::kDouble;
    }
  }

  ScalarType widened(ScalarType dtype) const {
    return replaced(dtype, narrow_, wide_);
  }

  ScalarType narrowed(ScalarType dtype) const {
    return replaced(dtype, wide_, narrow_);
  }

  /// Whether a call that has this tensor would be promoted, or is a mistake that widening hides.
  bool isMixedWith(const Tensor& tensor) const {
    const ScalarType dtype = c10::toRealValueType(tensor.scalar_type());
    return dtype != narrow_ && tensor.dim() > 0 && (dtype == wide_ || c10::isFloatingType(dtype));
  }

 private:
  ScalarType replaced(ScalarType dtype, ScalarType from, ScalarType to) const {
    if (narrow_ == at::kHalf && dtype == c10::toComplexType(from)) {
      return c10::toComplexType(to);
    }
    return dtype == from ? to : dtype;
  }

  ScalarType narrow_;
  ScalarType wide_ = at::kFloat;
};

bool isDtypeArgument(const c10::Argument& argument, const IValue& value) {
  return value.isInt() && argument.name() == "dtype";
}

/// Computes the call in the wider dtype, and converts back what it writes and returns.
void computeWidened(const HostCall& call, Next next, const Substitution& dtypes) {
  struct Written {
    Tensor original;
    Tensor copy;
  };
  std::vector<Written> written;
  const std::span<IValue> values = call.arguments();
  for (size_t index = 0; index < values.size(); ++index) {
    const c10::Argument& argument = call.op.schema().arguments()[index];
    if (isDtypeArgument(argument, values[index])) {
      values[index] = dtypes.widened(values[index].toScalarType());
    }
    values[index] = mapTensors(values[index], [&](const Tensor& original) {
      const ScalarType wide = dtypes.widened(original.scalar_type());
      if (wide == original.scalar_type() || argument.name() == "indices") {
        return original;
      }
      Tensor copy = argument.is_out() ? at::empty_like(original, wide) : original.to(wide);
      if (argument.alias_info() != nullptr && argument.alias_info()->isWrite()) {
        written.push_back({original, copy});
      }
      return copy;
    });
  }

  next();

  for (auto& [original, copy] : written) {
    writeOut(original, copy.to(original.scalar_type()));
  }
  for (IValue& result : call.results()) {
    result = mapTensors(result, [&](const Tensor& wide) {
      const auto isCopy = [&](const Written& entry) { return entry.copy.is_same(wide); };
      const auto found = std::ranges::find_if(written, isCopy);
      return found != written.end() ? found->original
                                    : wide.to(dtypes.narrowed(wide.scalar_type()));
    });
  }
}

/// The first of `dtypes` that the call has. A `dtype` argument counts in place of the tensors.
std::optional<ScalarType> findDtype(const HostCall& call, const DtypeSet& dtypes) {
  const auto listed = [&](ScalarType dtype) {
    return dtypes[static_cast<size_t>(dtype)] ? std::optional(dtype) : std::nullopt;
  };
  std::optional<ScalarType> found;
  const std::span<IValue> values = call.arguments();
  for (size_t index = 0; index < values.size(); ++index) {
    if (isDtypeArgument(call.op.schema().arguments()[index], values[index])) {
      return listed(values[index].toScalarType());
    }
    // After the first argument, integers are indices.
    if (!found && values[index].isTensor() && values[index].toTensor().defined()) {
      const ScalarType dtype = values[index].toTensor().scalar_type();
      const bool isOut = call.op.schema().arguments()[index].is_out();
      const bool isIndex = c10::isIntegralType(dtype, /*includeBool=*/true) && index > 0 && !isOut;
      found = isIndex ? std::nullopt : listed(dtype);
    }
  }
  return found;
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

/// float64 holds integers up to 2^53.
bool survivesWidening(const Tensor& tensor) {
  const bool isWide = tensor.scalar_type() == at::kLong || tensor.scalar_type() == at::kUInt64;
  return !isWide || tensor.numel() == 0 ||
      tensor.to(at::kDouble).abs().max().item<double>() < 0x1p53;
}

} // namespace

DtypeSet setOf(std::initializer_list<ScalarType> dtypes) {
  DtypeSet set;
  for (const ScalarType dtype : dtypes) {
    set.set(static_cast<size_t>(dtype));
  }
  return set;
}

void widen(const HostCall& call, Next next, const DtypeSet& dtypes) {
  const std::optional<ScalarType> dtype = findDtype(call, dtypes);
  if (!dtype) {
    next();
    return;
  }
  const Substitution substitution(*dtype);
  const bool hasDtypeArgument = call.op.schema().argumentIndexWithName("dtype").has_value();
  bool canWiden = true;
  for (const IValue& value : call.arguments()) {
    forEachTensor(value, [&](const Tensor& tensor) {
      canWiden &= hasDtypeArgument || !substitution.isMixedWith(tensor);
      canWiden &= tensor.scalar_type() != *dtype || survivesWidening(tensor);
    });
  }
  if (!canWiden) {
    next();
    return;
  }
  const ComposedScope scope(call.op);
  computeWidened(call, next, substitution);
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
  computeWidened(call, next, Substitution(at::kHalf));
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
  const auto sum = findOperator(hasOut ? "aten::sum.IntList_out" : "aten::sum.dim_IntList");
  widen(call, [&] { sum.callBoxed(call.stack); }, setOf({at::kComplexHalf}));
}

/// The CPU multiplies dense and COO matrices of 16-bit floats itself, but not compressed ones.
void compressedHalves(const HostCall& call, Next next) {
  if (call.keys.has(c10::DispatchKey::SparseCsr)) {
    widen(call, next, setOf({at::kHalf, at::kBFloat16}));
  } else {
    next();
  }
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
    if (low <= high && (high > kExact || low < -kExact || !survivesWidening(self))) {
      const int widening = low == high ? 1 : 0; // As torch does for a range of one value.
      values[0] = exactBins(self, values[1].toInt(), low - widening, high + widening);
      values[2] = 0;
      values[3] = values[1];
    }
  }
  next();
}

/// `trace`, whose CPU kernel has few dtypes.
void sumOfDiagonal(const HostCall& call, Next next) {
  const Tensor self = call.arguments()[0].toTensor();
  if (self.dim() != 2 ||
      !(self.dtype() == at::kBool || c10::isBarebonesUnsignedType(self.scalar_type()))) {
    next();
    return;
  }
  call.stack.back() = self.diagonal().sum();
}

/// `_fft_r2c`, whose result for bfloat16 is in float32.
void bfloat16Signal(const HostCall& call, Next next) {
  if (IValue& signal = call.arguments()[0]; hasDtype(signal, at::kBFloat16)) {
    signal = widened(signal.toTensor());
  }
  next();
}

/// CUDA returns an empty result before it looks at the dtype. That is the first tensor's, or in a
/// factory of positions the one that is asked for.
void emptyOfAnyDtype(const HostCall& call, Next next) {
  IValue& first = call.arguments()[0];
  std::optional<ScalarType> replaced;
  if (!first.isTensor()) {
    IValue& dtype = *findArgument(call.op, call.stack, "dtype");
    if (!dtype.isNone() && dtype.toScalarType() != at::kInt) {
      replaced = std::exchange(dtype, at::kLong).toScalarType();
    }
  } else if (const Tensor& input = first.toTensor(); input.numel() == 0) {
    replaced = input.scalar_type();
    first = at::empty_like(input, at::kFloat);
  }
  next();
  const Tensor& result = call.stack.back().toTensor();
  if (replaced && replaced != result.scalar_type()) {
    TORCH_CHECK_NOT_IMPLEMENTED(
        result.numel() == 0, call.op.schema().name(), " not implemented for '", *replaced, "'");
    call.stack.back() = result.to(*replaced);
  }
}

/// The backward of batch norm takes the saved statistics in float32. The CPU's kernel wants them in
/// the dtype of the parameters, or else of the input.
void floatStatistics(const HostCall& call, Next next) {
  const auto find = [&](const char* name) -> IValue* {
    IValue* const value = findArgument(call.op, call.stack, name);
    return value != nullptr && rules::tensorOf(*value).defined() ? value : nullptr;
  };
  const IValue* model = find("weight");
  for (const char* name : {"running_mean", "input"}) {
    model = model != nullptr ? model : find(name);
  }
  for (const char* name : {"save_mean", "save_invstd", "save_var"}) {
    if (IValue* const saved = find(name)) {
      *saved = narrowed(saved->toTensor(), model->toTensor().scalar_type());
    }
  }
  next();
}

/// A fused Adam step, `(params, grads, exp_avgs, exp_avg_sqs, ...)`, may keep the moments of
/// float32 parameters in bfloat16.
void halfPrecisionState(const HostCall& call, Next next) {
  const auto startsWith = [&](size_t position, ScalarType dtype) {
    const c10::ArrayRef<IValue> list = call.arguments()[position].toListRef();
    return !list.empty() && hasDtype(list.front(), dtype);
  };
  if (startsWith(0, at::kFloat) && startsWith(1, at::kFloat) && startsWith(2, at::kBFloat16) &&
      startsWith(3, at::kBFloat16)) {
    const ComposedScope scope(call.op);
    computeWidened(call, next, Substitution(at::kBFloat16));
  } else {
    next();
  }
}

} // namespace openreg::adapters

#include "simulator/daemon/Forecast.h"

#include <c10/core/Allocator.h>
#include <c10/util/strides.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "aten/fallback/Arguments.h"
#include "aten/fallback/Layouts.h"
#include "simulator/daemon/Codec.h"
#include "simulator/daemon/Frontend.h"
#include "simulator/daemon/TorchState.h"
#include "runtime/QuietWarnings.h"

namespace openreg::daemon {

struct Forecast::Entry {
  std::optional<Shapes> shapes;
  std::atomic<bool> isTrusted;
};

namespace {

using c10::DispatchKey;
using c10::IValue;

/// For a structured operator, this kernel runs `meta`, allocates, and calls the `out=` form.
constexpr DispatchKey kStructuredKey = DispatchKey::CompositeExplicitAutogradNonFunctional;

bool isOutFormOf(const c10::FunctionSchema& out, const c10::FunctionSchema& functional) {
  const auto& inputs = functional.arguments();
  const auto same = [](const c10::Argument& a, const c10::Argument& b) {
    return a.name() == b.name() && *a.type() == *b.type();
  };
  return out.arguments().size() == inputs.size() + functional.returns().size() &&
      std::equal(inputs.begin(), inputs.end(), out.arguments().begin(), same) &&
      std::all_of(
             out.arguments().begin() + std::ssize(inputs), out.arguments().end(),
             std::mem_fn(&c10::Argument::is_out));
}

std::optional<c10::OperatorHandle> findOutForm(const HostCall& call) {
  const c10::FunctionSchema& schema = call.op.schema();
  const auto isNewTensor = [](const c10::Argument& result) {
    return result.type()->kind() == c10::TypeKind::TensorType && result.alias_info() == nullptr;
  };
  if (!call.plan.isAten || call.op.hasTag(at::Tag::dynamic_output_shape) ||
      schema.returns().empty() || !std::ranges::all_of(schema.returns(), isNewTensor)) {
    return std::nullopt;
  }
  auto& dispatcher = c10::Dispatcher::singleton();
  static const auto& names = *new std::vector(dispatcher.getAllOpNames());
  for (const c10::OperatorName& name : names) {
    const auto other = name.name == schema.name() ? dispatcher.findSchema(name) : std::nullopt;
    // One that torchgen has added only calls the functional form and copies.
    if (other && isOutFormOf(other->schema(), schema) && !other->hasTag(at::Tag::generated)) {
      return other;
    }
  }
  return std::nullopt;
}

at::Tensor onMeta(const at::Tensor& tensor) {
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
    return tensor;
  }
  return rebuild(tensor, c10::BackendComponent::MetaBit, {.storage = [](const at::Tensor& source) {
                   return c10::Storage(
                       c10::Storage::use_byte_size_t(), source.storage().sym_nbytes(),
                       c10::GetAllocator(c10::kMeta));
                 }});
}

std::optional<Forecast::Shapes> shapesOf(c10::ArrayRef<IValue> results) {
  Forecast::Shapes shapes;
  for (const IValue& result : results) {
    const at::Tensor& tensor = result.toTensor();
    if (!tensor.defined() || !isPlain(tensor) || tensor.is_conj() || tensor.is_neg()) {
      return std::nullopt;
    }
    shapes.push_back({tensor.sizes().vec(), tensor.strides().vec(), tensor.scalar_type()});
  }
  return shapes;
}

/// Bad arguments give nothing, so that the error is the kernel's own.
std::optional<Forecast::Shapes> runMeta(const HostCall& call, DispatchKey key) {
  c10::Stack stack;
  for (const IValue& argument : torch::jit::last(call.stack, call.plan.argumentCount)) {
    stack.push_back(mapTensors(argument, onMeta));
  }
  QuietWarnings quiet;
  const bool succeeded = frontend.attempt([&] { call.op.callBoxedForDispatchKey(key, stack); });
  return succeeded ? shapesOf(stack) : std::nullopt;
}

/// Whether every argument has the strides of `torch.empty`, even where they do not matter.
bool hasOrdinaryStrides(const HostCall& call) {
  bool result = true;
  for (const IValue& argument : torch::jit::last(call.stack, call.plan.argumentCount)) {
    forEachTensor(argument, [&](const at::Tensor& tensor) {
      result = result && tensor.strides().equals(c10::contiguous_strides(tensor.sizes()));
    });
  }
  return result;
}

/// Everything that the shapes of a call's results can depend on, other than its data.
std::string signatureOf(const HostCall& call) {
  const TorchState state = TorchState::current();
  Writer out;
  out.putText(call.plan.op);
  out.put(state.defaultDtype, state.usesMkldnn, state.gradEnabled);
  Codec codec;
  for (const IValue& argument : torch::jit::last(call.stack, call.plan.argumentCount)) {
    codec.write(out, argument);
  }
  return out.bytes();
}

} // namespace

Forecast::Forecast(const HostCall& call) {
  // Most meta kernels are slow Python. No lock is held while one runs, since it takes the GIL.
  constexpr size_t kMostEntries = 4096;
  static std::mutex mutex;
  static auto& outForms = *new std::unordered_map<std::string, decltype(outForm_)>();
  static auto& entries = *new std::unordered_map<std::string, std::shared_ptr<Entry>>();

  // Other layouts, and factories, have no meta kernels to speak of.
  if (call.keys.highestPriorityTypeId() != DispatchKey::CPU) {
    return;
  }
  std::unique_lock lock(mutex);
  const auto [form, isNew] = outForms.try_emplace(call.plan.op);
  if (isNew) {
    form->second = findOutForm(call);
  }
  outForm_ = form->second;
  if (!outForm_) {
    return;
  }
  const std::string signature = signatureOf(call);
  if (const auto found = entries.find(signature); found != entries.end()) {
    entry_ = found->second;
    return;
  }
  lock.unlock();
  const bool isStructured = call.op.hasKernelForDispatchKey(kStructuredKey) &&
      outForm_->hasKernelForDispatchKey(DispatchKey::CPU);
  const bool isOrdinary = hasOrdinaryStrides(call);
  entry_ = std::make_shared<Entry>();
  entry_->isTrusted = isStructured && isOrdinary;
  if (isStructured) {
    entry_->shapes = runMeta(call, kStructuredKey);
  } else if (isOrdinary) {
    // Other out= kernels are less exercised than their functional forms. Batch norm's is wrong for
    // a strided input, and a loss uses its output as scratch space before reducing it to a number.
    entry_->shapes = runMeta(call, DispatchKey::Meta);
    if (entry_->shapes && entry_->shapes->front().sizes.empty()) {
      entry_->shapes.reset();
    }
  }
  lock.lock();
  if (entries.size() >= kMostEntries) {
    entries.clear();
  }
  entries.emplace(signature, entry_);
}

const Forecast::Shapes* Forecast::results() const {
  return entry_ && entry_->shapes && entry_->isTrusted ? &*entry_->shapes : nullptr;
}

void Forecast::confirm(c10::ArrayRef<IValue> actual) const {
  if (entry_ && entry_->shapes == shapesOf(actual)) {
    entry_->isTrusted = true;
  }
}

} // namespace openreg::daemon

#include "simulator/cuda_mode/Dispatch.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <functional>
#include <optional>

#include "runtime/QuietWarnings.h"

namespace openreg::cuda_mode {
namespace {

using c10::DispatchKey;
using c10::DispatchKeySet;
using c10::IValue;

/// Inspects a call's arguments before its kernel runs. May change them, or throw.
using Prologue = std::function<void(c10::Stack::iterator arguments)>;

class PrologueKernel final : public c10::OperatorKernel {
 public:
  /// Without `next`, the call goes on to the keys after `BackendSelect`.
  PrologueKernel(Prologue prologue, std::optional<c10::SafeKernelFunction> next)
      : prologue_(std::move(prologue)), next_(std::move(next)) {}

  void operator()(const c10::OperatorHandle& op, DispatchKeySet keys, c10::Stack* stack) {
    prologue_(stack->end() - std::ssize(op.schema().arguments()));
    if (next_) {
      next_->callBoxed(op, keys, stack);
    } else {
      constexpr DispatchKeySet kLater(DispatchKeySet::FULL_AFTER, DispatchKey::BackendSelect);
      op.redispatchBoxed(keys & kLater, stack);
    }
  }

 private:
  Prologue prologue_;
  std::optional<c10::SafeKernelFunction> next_;
};

std::optional<std::ptrdiff_t> findDeviceArgument(const c10::FunctionSchema& schema) {
  const c10::TypePtr optionalDevice = c10::OptionalType::create(c10::DeviceObjType::get());
  const auto found = std::ranges::find_if(schema.arguments(), [&](const c10::Argument& argument) {
    return *argument.type() == *c10::DeviceObjType::get() || *argument.type() == *optionalDevice;
  });
  if (found == schema.arguments().end()) {
    return std::nullopt;
  }
  return found - schema.arguments().begin();
}

Prologue rewriteDevice(std::ptrdiff_t position) {
  return [position](c10::Stack::iterator arguments) {
    IValue& value = arguments[position];
    if (value.isDevice() && value.toDevice().is_cuda()) {
      value = c10::Device(c10::kPrivateUse1, value.toDevice().index());
    }
  };
}

Prologue refuseDtypes(const Refusal& refusal, const c10::FunctionSchema& schema) {
  std::vector<c10::ScalarType> dtypes;
  dtypes.reserve(refusal.dtypes.size());
  for (const std::string& name : refusal.dtypes) {
    dtypes.push_back(c10::getStringToDtypeMap().at(name));
  }
  const auto count = std::ssize(schema.arguments());
  return [refusal, dtypes, count](c10::Stack::iterator arguments) {
    const auto end = arguments + count;
    const auto tensor = std::find_if(arguments, end, std::mem_fn(&IValue::isTensor));
    if (tensor == end || std::ranges::count(dtypes, tensor->toTensor().scalar_type()) == 0) {
      return;
    }
    const bool exempt = std::any_of(arguments, end, [&](const IValue& value) {
      return value.isString() && value.toStringRef() == refusal.unless;
    });
    TORCH_CHECK_NOT_IMPLEMENTED(
        exempt, '"', refusal.op.substr(refusal.op.rfind(':') + 1), "_cuda\" not implemented for '",
        tensor->toTensor().scalar_type(),
        "'. The CPU has this kernel but CUDA does not, so openreg refuses it in CUDA mode.");
  };
}

} // namespace

class DispatchOverrides::Registrations {
 public:
  void redirectDevice(const c10::OperatorHandle& op) {
    const auto position = findDeviceArgument(op.schema());
    if (!position) {
      return;
    }
    // These run in autograd's place, before `BackendSelect`, and `to` asks for the current device.
    const bool isComposite = op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd);
    if (isComposite && !op.hasKernelForDispatchKey(DispatchKey::CPU)) {
      add(op, DispatchKey::CompositeImplicitAutograd, rewriteDevice(*position),
          op.getComputedKernelForDispatchKey(DispatchKey::CPU));
    }
    std::optional<c10::SafeKernelFunction> select;
    if (op.hasKernelForDispatchKey(DispatchKey::BackendSelect)) {
      select = op.getComputedKernelForDispatchKey(DispatchKey::BackendSelect);
    }
    if (select || !isComposite) {
      add(op, DispatchKey::BackendSelect, rewriteDevice(*position), std::move(select));
    }
  }

  void refuse(const c10::OperatorHandle& op, const Refusal& refusal) {
    // A device kernel would cost a composite its derivative. Its parts are refused instead.
    if (!op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd)) {
      add(op, DispatchKey::PrivateUse1, refuseDtypes(refusal, op.schema()),
          op.getComputedKernelForDispatchKey(DispatchKey::PrivateUse1));
    }
  }

 private:
  void add(
      const c10::OperatorHandle& op,
      DispatchKey key,
      Prologue prologue,
      std::optional<c10::SafeKernelFunction> next) {
    auto kernel = c10::KernelFunction::makeFromBoxedFunctor(
        std::make_unique<PrologueKernel>(std::move(prologue), std::move(next)));
    handles_.push_back(
        c10::Dispatcher::singleton().registerImpl(
            op.operator_name(), key, std::move(kernel), std::nullopt, nullptr,
            "openreg's CUDA mode"));
  }

  std::vector<c10::RegistrationHandleRAII> handles_;
};

DispatchOverrides::DispatchOverrides(const std::vector<Refusal>& refusals)
    : registrations_(std::make_unique<Registrations>()) {
  QuietWarnings quiet; // Overriding kernels is the purpose here.
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    // Other libraries' operators make their tensors through these.
    const auto op = name.name.starts_with("aten::") ? dispatcher.findSchema(name) : std::nullopt;
    if (!op) {
      continue;
    }
    registrations_->redirectDevice(*op);
    for (const Refusal& refusal : refusals) {
      if (name.name.starts_with(refusal.op) &&
          (name.name == refusal.op || name.name == refusal.op + "_")) {
        registrations_->refuse(*op, refusal);
      }
    }
  }
}

DispatchOverrides::~DispatchOverrides() = default;

} // namespace openreg::cuda_mode

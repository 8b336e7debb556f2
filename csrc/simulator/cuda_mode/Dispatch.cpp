#include "simulator/cuda_mode/Dispatch.h"

#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>

#include <algorithm>

#include "simulator/cards/ProfileSource.h"
#include "simulator/cuda_mode/Builtins.h"
#include "simulator/cuda_mode/CudaKernels.h"
#include "simulator/cuda_mode/Cudnn.h"
#include "simulator/cuda_mode/DeviceAsserts.h"
#include "simulator/cuda_mode/Visibility.h"
#include "simulator/cuda_mode/attention/Choice.h"
#include "simulator/cuda_rules/CudaRules.h"

namespace openreg::cuda_mode {
namespace {

using c10::DispatchKey;

bool isDeviceArgument(const c10::Argument& argument) {
  static const c10::TypePtr optionalDevice = c10::OptionalType::create(c10::DeviceObjType::get());
  return *argument.type() == *c10::DeviceObjType::get() || *argument.type() == *optionalDevice;
}

void redirectDevice(const c10::OperatorHandle& op, Registrations& registrations) {
  const std::vector<c10::Argument>& parameters = op.schema().arguments();
  const auto found = std::ranges::find_if(parameters, isDeviceArgument);
  if (found == parameters.end()) {
    return;
  }
  const auto position = found - parameters.begin();
  // Here a call leaves for a tracer, or another `__torch_dispatch__`. C++ callers name our device.
  const auto report = [position](std::span<c10::IValue> arguments) {
    c10::IValue& value = arguments[position];
    if (value.isDevice()) {
      value = reportedDevice(value.toDevice());
    }
  };
  registrations.push_back(addPrologue(
      op, DispatchKey::Python, report, op.getComputedKernelForDispatchKey(DispatchKey::Python)));

  const auto rewrite = [position](std::span<c10::IValue> arguments) {
    c10::IValue& value = arguments[position];
    if (value.isDevice() && value.toDevice().is_cuda()) {
      value = c10::Device(c10::kPrivateUse1, value.toDevice().index());
    }
  };
  // These run in autograd's place, before `BackendSelect`, and `to` asks for the current device.
  const bool isComposite = op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd);
  if (isComposite && !op.hasKernelForDispatchKey(DispatchKey::CPU)) {
    registrations.push_back(addPrologue(
        op, DispatchKey::CompositeImplicitAutograd, rewrite,
        op.getComputedKernelForDispatchKey(DispatchKey::CPU)));
  }
  std::optional<c10::SafeKernelFunction> select;
  if (op.hasKernelForDispatchKey(DispatchKey::BackendSelect)) {
    select = op.getComputedKernelForDispatchKey(DispatchKey::BackendSelect);
  }
  if (select || !isComposite) {
    registrations.push_back(
        addPrologue(op, DispatchKey::BackendSelect, rewrite, std::move(select)));
  }
}

/// torch lets this one fallback be replaced, and does not bring back the earlier one.
void setAutogradFallback(torch::CppFunction fallback) {
  static auto& library = *new std::optional<torch::Library>();
  library.emplace(torch::Library::IMPL, "_", DispatchKey::AutogradPrivateUse1, __FILE__, __LINE__);
  library->fallback(std::move(fallback));
}

} // namespace

Registrations overrideDispatch() {
  Registrations registrations;
  registrations.emplace_back([enforced = rules::enforceCudaRules()] {});
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    // Other libraries' operators make their tensors through these.
    if (const auto op =
            name.name.starts_with("aten::") ? dispatcher.findSchema(name) : std::nullopt) {
      redirectDevice(*op, registrations);
    }
  }
  // For an operator with no derivative, CUDA only warns, where the device raises.
  setAutogradFallback(torch::autograd::basicAutogradNotImplementedFallback());
  registrations.emplace_back(
      [] { setAutogradFallback(torch::autograd::autogradNotImplementedFallback()); });
  attention::chooseAsCuda(registrations);
  restrictRecurrentLayers(registrations);
  for (FallbackHandler* handler : {&deviceAsserts(), &cpuKernelsOfLibraries()}) {
    fallbackHandlers.attach(*handler);
    registrations.emplace_back([handler] { fallbackHandlers.detach(*handler); });
  }
  cards::enterCudaLevel(countHiddenDevices);
  registrations.emplace_back(cards::leaveCudaLevel);
  return registrations;
}

} // namespace openreg::cuda_mode

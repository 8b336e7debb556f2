// Which operators reach the fallback.
#include <torch/library.h>

#include <algorithm>
#include <array>

#include "aten/fallback/Fallback.h"
#include "aten/rules/Rules.h"

namespace openreg {
namespace {

using c10::DispatchKey;

struct Layout {
  DispatchKey cpu;
  DispatchKey device;
};

constexpr std::array<Layout, 5> kLayouts{{
    {DispatchKey::CPU, DispatchKey::PrivateUse1},
    {DispatchKey::SparseCPU, DispatchKey::SparsePrivateUse1},
    {DispatchKey::SparseCsrCPU, DispatchKey::SparseCsrPrivateUse1},
    {DispatchKey::QuantizedCPU, DispatchKey::QuantizedPrivateUse1},
    {DispatchKey::NestedTensorCPU, DispatchKey::NestedTensorPrivateUse1},
}};

torch::CppFunction boxedFallback() {
  return torch::CppFunction::makeFromBoxedFunction<&fallback>();
}

/// A composite kernel takes precedence over a backend's catch-all.
bool hasCompositeKernel(const c10::OperatorHandle& op) {
  return op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutogradNonFunctional) ||
      op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd) ||
      op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) ||
      op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutogradNestedTensor);
}

/// Composite kernels that do the right thing only when they see CPU tensors.
bool mustRunOnCpu(const std::string& op, const Layout& layout) {
  if (layout.device == DispatchKey::QuantizedPrivateUse1) {
    return op == "aten::copy_";
  }
  static constexpr auto kDense = std::to_array<std::string_view>({
      // They send an unknown device to operators that have no CPU kernel.
      "aten::convolution",
      "aten::_convolution",
      "aten::convolution_backward",
      // They pick a kernel themselves, without the dispatcher, and have none for this device.
      "aten::_batch_norm_no_update",
      "aten::conj_physical_",
      "aten::kaiser_window",
      "aten::kaiser_window.periodic",
      "aten::kaiser_window.beta",
      "aten::mode.values",
      // Without such a kernel they multiply by a power of two, which may overflow on its own.
      "aten::ldexp.Tensor",
      "aten::ldexp.out",
      // It calls the out= kernel, which knows an in-place call by the addresses of its arguments.
      // The dispatcher's stack does not keep those.
      "aten::addr_",
  });
  return layout.device == DispatchKey::PrivateUse1 && std::ranges::count(kDense, op) > 0;
}

} // namespace

void registerFallbacks() {
  // Registrations last as long as their libraries.
  static auto& libraries = *new std::vector<torch::Library>();
  const auto library = [](const char* space, DispatchKey key) -> torch::Library& {
    return libraries.emplace_back(torch::Library::IMPL, space, key, __FILE__, __LINE__);
  };

  auto& dispatcher = c10::Dispatcher::singleton();
  std::vector<c10::OperatorHandle> composites;
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (name.name.starts_with("aten::")) {
      if (const auto op = dispatcher.findOp(name); op && hasCompositeKernel(*op)) {
        composites.push_back(*op);
      }
    }
  }

  // LITERALINCLUDE START: fallback-registration.
  for (const Layout& layout : kLayouts) {
    library("_", layout.device).fallback(boxedFallback());
    torch::Library& aten = library("aten", layout.device);
    for (const c10::OperatorHandle& op : composites) {
      const std::string name = c10::toString(op.operator_name());
      if ((op.hasKernelForDispatchKey(layout.cpu) || mustRunOnCpu(name, layout)) &&
          !op.hasKernelForDispatchKey(layout.device)) {
        aten.impl(name.c_str(), boxedFallback());
      }
    }
  }
  // LITERALINCLUDE END: fallback-registration.
  enforceRefusals();
}

} // namespace openreg

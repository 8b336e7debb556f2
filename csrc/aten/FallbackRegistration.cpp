// Which operators reach the fallback.
#include <torch/library.h>

#include <array>

#include "aten/Fallback.h"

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

/// Composite kernels that branch on the device, and send an unknown one to operators that have no
/// CPU kernel.
bool branchesOnDevice(const c10::OperatorName& op, const Layout& layout) {
  if (!op.overload_name.empty()) {
    return false;
  }
  if (layout.device == DispatchKey::QuantizedPrivateUse1) {
    return op.name == "aten::copy_";
  }
  return layout.device == DispatchKey::PrivateUse1 &&
      (op.name == "aten::convolution" || op.name == "aten::_convolution" ||
       op.name == "aten::convolution_backward");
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

  for (const Layout& layout : kLayouts) {
    library("_", layout.device).fallback(boxedFallback());
    torch::Library& aten = library("aten", layout.device);
    for (const c10::OperatorHandle& op : composites) {
      if ((op.hasKernelForDispatchKey(layout.cpu) ||
           branchesOnDevice(op.operator_name(), layout)) &&
          !op.hasKernelForDispatchKey(layout.device)) {
        aten.impl(c10::toString(op.operator_name()).c_str(), boxedFallback());
      }
    }
  }
}

} // namespace openreg

// What `openreg/_compat/` needs from C++.
#include "python/Bindings.h"

namespace openreg {
namespace {

/// `tensor.data = data`, which core allows between sparse tensors only if their backends match.
void setSparseData(const at::Tensor& tensor, const at::Tensor& data) {
  tensor.unsafeGetTensorImpl()->_change_backend_component_keys(data.device());
  tensor.set_data(data);
}

const bool compatIsBound =
    addSubmodule("compat", [](py::module_& m) { def(m, "set_sparse_data", setSparseData); });

} // namespace
} // namespace openreg

// What `openreg/_simulator/cuda_mode/` needs from C++.
#include <pybind11/stl.h>
#include <torch/csrc/utils/device_lazy_init.h>

#include "python/Bindings.h"
#include "simulator/cuda_mode/Builtins.h"
#include "simulator/cuda_mode/Dispatch.h"

namespace openreg {
namespace {

void bindCudaMode(py::module_& m) {
  using namespace cuda_mode;
  // Never destroyed, since a process may exit in the mode after the dispatcher is gone.
  static auto& overrides = *new Registrations();

  m.def("override_dispatch", [] { overrides = overrideDispatch(); });
  m.def("restore_dispatch", [] { overrides.clear(); });
  m.def("rewrite_arguments", rewriteArguments);
  m.def("report_cuda", reportCuda);
  m.def("exchange_reports_truth", exchangeReportsTruth);
  m.def("require_cuda_init", [] { torch::utils::set_requires_device_init(c10::kCUDA, true); });
}

const bool cudaModeIsBound = addSubmodule("cuda_mode", bindCudaMode);

} // namespace
} // namespace openreg

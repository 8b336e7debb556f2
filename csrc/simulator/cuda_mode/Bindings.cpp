// What `openreg/_simulator/cuda_mode/` needs from C++.
#include <pybind11/stl.h>
#include <torch/csrc/utils/device_lazy_init.h>

#include <optional>

#include "simulator/cuda_mode/Builtins.h"
#include "simulator/cuda_mode/Dispatch.h"
#include "python/Bindings.h"

namespace openreg {
namespace {

void bindCudaMode(py::module_& m) {
  using namespace cuda_mode;
  // Never destroyed, since a process may exit in the mode after the dispatcher is gone.
  static auto& overrides = *new std::optional<DispatchOverrides>();

  py::class_<Refusal>(m, "Refusal")
      .def(py::init<std::string, std::vector<std::string>, std::string>());
  m.def("override_dispatch", [](const std::vector<Refusal>& list) { overrides.emplace(list); });
  m.def("restore_dispatch", [] { overrides.reset(); });
  m.def("rewrite_arguments", rewriteArguments);
  m.def("report_cuda", reportCuda);
  m.def("exchange_reports_truth", exchangeReportsTruth);
  m.def("require_cuda_init", [] { torch::utils::set_requires_device_init(c10::kCUDA, true); });
}

const bool cudaModeIsBound = addSubmodule("cuda_mode", bindCudaMode);

} // namespace
} // namespace openreg

// What `openreg/_simulator/cuda_mode/` needs from C++.
#include <pybind11/functional.h>
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/device_lazy_init.h>
#include <torch/csrc/utils/pybind.h>

#include "python/Bindings.h"
#include "runtime/Device.h"
#include "runtime/Error.h"
#include "runtime/Pointers.h"
#include "simulator/cuda_mode/Builtins.h"
#include "simulator/cuda_mode/CudaKernels.h"
#include "simulator/cuda_mode/DeviceAsserts.h"
#include "simulator/cuda_mode/Dispatch.h"
#include "simulator/cuda_mode/Visibility.h"
#include "simulator/cuda_mode/attention/Choice.h"

namespace openreg {
namespace {

int machineDeviceCount() {
  int count = 0;
  check(orGetDeviceCount(&count));
  return count;
}

void bindCudaKernels(py::module_& m) {
  using namespace cuda_mode;
  const py::class_<Route> route(m, "Route");
  m.def(
      "route",
      [](const std::string& name, const std::string& overload, const std::string& cudaKey,
         const std::string& deviceKey, std::function<bool()> canRun) -> std::unique_ptr<Route> {
        const auto op = c10::Dispatcher::singleton().findSchema({name, overload});
        if (!op) {
          return nullptr;
        }
        return std::make_unique<Route>(
            *op, c10::parseDispatchKey(cudaKey), c10::parseDispatchKey(deviceKey),
            std::move(canRun));
      });
  py::native_enum<Substitution>(m, "Substitution", "enum.Enum")
      .value("compiled", Substitution::ForCompiled)
      .value("missing", Substitution::ForMissing)
      .value("prebuilt", Substitution::ForPrebuilt)
      .finalize();
  m.def("note_substitution", noteSubstitution);
  m.def("take_substitutions", takeSubstitutions);
}

void bindCudaMode(py::module_& m) {
  using namespace cuda_mode;
  bindCudaKernels(m);
  // Never destroyed, since a process may exit in the mode after the dispatcher is gone.
  static auto& overrides = *new Registrations();

  m.def("override_dispatch", [] { overrides = overrideDispatch(); });
  m.def("restore_dispatch", [] { overrides.clear(); });
  m.def("rewrite_arguments", rewriteArguments);
  m.def("report_cuda", reportCuda);
  m.def("exchange_reports_truth", exchangeReportsTruth);
  m.def("reported_device", reportedDevice);
  m.def("revive", revive);
  m.def("mark_forked", markForked);
  m.def("ignore_empty_visibility", ignoreEmptyVisibility);
  m.def("machine_device_count", machineDeviceCount);
  m.def("device_of_address", [](uintptr_t address) -> std::optional<int> {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto attributes = attributesOf(reinterpret_cast<const void*>(address));
    if (attributes.type != orMemoryTypeDevice) {
      return std::nullopt;
    }
    return attributes.device;
  });
  m.def("visible_devices", [] { return visibleDevices(machineDeviceCount()); });
  m.def(
      "attention_obstacle",
      [](int backend, const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
         const std::optional<at::Tensor>& mask, double dropout, bool causal, bool grouped) {
        return attention::obstacleTo(
            static_cast<at::SDPBackend>(backend),
            {query, key, value, mask, dropout, causal, grouped});
      });
  m.def("require_cuda_init", [] { torch::utils::set_requires_device_init(c10::kCUDA, true); });
}

const bool cudaModeIsBound = addSubmodule("cuda_mode", bindCudaMode);

} // namespace
} // namespace openreg

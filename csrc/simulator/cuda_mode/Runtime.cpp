// What `torch._C._cuda_*` needs of the runtime, and the device module does not offer.
#include <ATen/core/CachingHostAllocator.h>
#include <pybind11/functional.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include <chrono>
#include <thread>

#include "python/Bindings.h"
#include "runtime/Device.h"
#include "runtime/Launch.h"
#include "simulator/cuda_mode/OomObservers.h"

namespace openreg {
namespace {

std::map<std::string, std::variant<int64_t, std::map<std::string, int64_t>>> hostMemoryStats() {
  using Fields = std::map<std::string, int64_t>;
  const auto amount = [](const at::Stat& stat) {
    return Fields{
        {"current", stat.current},
        {"peak", stat.peak},
        {"allocated", stat.allocated},
        {"freed", stat.freed}};
  };
  const auto untimed = [](int64_t count) { // How long pinning takes here says nothing of a GPU.
    return Fields{{"count", count}, {"total", 0}, {"max", 0}, {"min", 0}, {"avg", 0}};
  };
  const at::HostStats stats = at::getHostAllocator(kOpenReg)->get_stats();
  return {
      {"active_bytes", amount(stats.active_bytes)},
      {"active_requests", amount(stats.active_requests)},
      {"allocated_bytes", amount(stats.allocated_bytes)},
      {"allocations", amount(stats.allocations)},
      {"host_alloc_time", untimed(stats.allocations.allocated)},
      {"host_free_time", untimed(stats.allocations.freed)},
      {"num_host_alloc", stats.allocations.allocated},
      {"num_host_free", stats.allocations.freed}};
}

void bindCudaRuntime(py::module_& m) {
  const py::call_guard<py::gil_scoped_release> noGil;

  m.def(
      "sleep",
      [](double seconds) {
        auto kernel = makeKernel(
            [=] { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); });
        submit(
            {{"_sleep", {}, {}},
             currentStream(),
             std::move(kernel),
             {},
             false,
             /*isDeferred=*/true});
      },
      noGil);
  def(m, "host_memory_stats", hostMemoryStats);
  def(m, "reset_host_peaks", [] { at::getHostAllocator(kOpenReg)->reset_peak_stats(); });
  def(m, "reset_host_totals", [] { at::getHostAllocator(kOpenReg)->reset_accumulated_stats(); });
  m.def("set_oom_observer", cuda_mode::setOomObserver);
}

const bool cudaRuntimeIsBound = addSubmodule("cuda_runtime", bindCudaRuntime);

} // namespace
} // namespace openreg

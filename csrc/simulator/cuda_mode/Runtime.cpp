// What `torch._C._cuda_*` needs of the runtime, and the device module does not offer.
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include <chrono>
#include <thread>

#include "python/Bindings.h"
#include "runtime/Launch.h"
#include "runtime/allocator/Caches.h"

namespace openreg {
namespace {

void bindCudaRuntime(py::module_& m) {
  using Pool = c10::MempoolId_t;
  using Index = c10::DeviceIndex;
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
  m.def("forbid_access", [](const c10::Storage& storage, const std::string& message) {
    storage.unsafeGetStorageImpl()->release_data_and_set_meta_custom_data_ptr_error_msg_(message);
  });
  m.def("retain_pool", [](Index device, Pool pool) {
    caches().with(device, [&](BlockCache& cache) { cache.retainPool(pool); });
  });
  m.def("release_pool", [](Index device, Pool pool) {
    caches().with(device, [&](BlockCache& cache) { cache.releasePool(pool); });
  });
  m.def("pool_users", [](Index device, Pool pool) {
    return caches().with(device, [&](BlockCache& cache) { return cache.usersOf(pool); });
  });
  m.def("route_thread", [](Index device, std::optional<Pool> pool) {
    return caches().with(device, [&](BlockCache& cache) { return cache.routeThread(pool); });
  });
}

const bool cudaRuntimeIsBound = addSubmodule("cuda_runtime", bindCudaRuntime);

} // namespace
} // namespace openreg

// `openreg._C`. Loading it registers the runtime and the kernels with torch. What torch binds for
// every accelerator (events, memory statistics) is not bound again here.
#include <pybind11/native_enum.h>
#include <torch/csrc/Event.h>

#include "aten/fallback/Fallback.h"
#include "python/Bindings.h"
#include "runtime/AutogradThreads.h"
#include "runtime/Device.h"
#include "runtime/Generator.h"
#include "runtime/HostSync.h"
#include "runtime/Stream.h"
#include "runtime/allocator/Allocator.h"

namespace openreg {

namespace {

auto& submodules() {
  static std::vector<std::pair<const char*, void (*)(py::module_&)>> all;
  return all;
}

void bindDevices(py::module_& m) {
  def(m, "init", lazyInit);
  def(m, "device_count", deviceCount);
  def(m, "is_available", isAvailable);
  def(m, "device_properties", [](c10::DeviceIndex device) {
    const orDeviceProp p = deviceProperties(device);
    return std::tuple(std::string(p.name), p.major, p.minor, p.totalMemory, p.multiProcessorCount);
  });
  def(m, "current_device", [] { return resolveDevice(-1); });
  def(m, "resolve_device", resolveDevice);
  def(m, "set_device", setDevice);
  def(m, "synchronize_device", synchronizeDevice);
  def(m, "default_generator", [](c10::DeviceIndex device) { return defaultGenerator(device); });
  def(m, "settle_autograd_threads", settleAutogradThreads);
  m.def("is_initialized", isInitialized);
  m.def("in_bad_fork", inBadFork);
}

void bindStreams(py::module_& m) {
  def(m, "default_stream", [](c10::DeviceIndex device) { return defaultStream(device).unwrap(); });
  def(m, "current_stream", [](c10::DeviceIndex device) { return currentStream(device).unwrap(); });
  def(m, "set_current_stream", [](c10::Stream stream) { setCurrentStream(Stream(stream)); });
  def(m, "stream_priority", [](c10::Stream stream) { return Stream(stream).priority(); });
  def(m, "synchronize_stream", [](c10::Stream stream) { stream.synchronize(); });
  def(m, "priority_range", priorityRange);

  py::native_enum<SyncDebugMode>(m, "SyncDebugMode", "enum.Enum")
      .value("default", SyncDebugMode::Default)
      .value("warn", SyncDebugMode::Warn)
      .value("error", SyncDebugMode::Error)
      .finalize();
  m.def("sync_debug_mode", syncDebugMode);
  m.def("set_sync_debug_mode", setSyncDebugMode);
  m.def("sync_count", syncCount);
}

const c10::Event& unpackEvent(const py::handle& event) {
  TORCH_CHECK_TYPE(
      THPEvent_Check(event.ptr()), "Expected an event, but got ", Py_TYPE(event.ptr())->tp_name);
  return reinterpret_cast<THPEvent*>(event.ptr())->event;
}

/// `torch.Event.elapsed_time` refuses a subclass as its argument.
void bindEvents(py::module_& m) {
  m.def("elapsed_time", torch::wrap_pybind_function([](py::handle start, py::handle end) {
          return unpackEvent(start).elapsedTime(unpackEvent(end));
        }));
}

void bindMemory(py::module_& m) {
  def(m, "empty_cache", [] { deviceAllocator().emptyCache(); });
  def(m, "memory_fraction", memoryFraction);
  def(m, "set_memory_fraction", setMemoryFraction);
}

void bindFallback(py::module_& m) {
  py::native_enum<FallbackMode>(m, "FallbackMode", "enum.Enum")
      .value("allow", FallbackMode::Allow)
      .value("warn", FallbackMode::Warn)
      .value("error", FallbackMode::Error)
      .value("copy", FallbackMode::Copy)
      .finalize();
  def(m, "exchange_fallback_mode", exchangeFallbackMode);
  def(m, "fallback_costs", fallbackCosts);
}

} // namespace

bool addSubmodule(const char* name, void (*bind)(py::module_&)) {
  submodules().emplace_back(name, bind);
  return true;
}

} // namespace openreg

PYBIND11_MODULE(_C, m) {
  openreg::registerFallbacks();
  openreg::bindDevices(m);
  openreg::bindStreams(m);
  openreg::bindEvents(m);
  openreg::bindMemory(m);
  openreg::bindFallback(m);
  for (const auto& [name, bind] : openreg::submodules()) {
    py::module_ submodule = m.def_submodule(name);
    bind(submodule);
  }
}

// See Note [CUDA extensions].
#include "openreg/_simulator/cuda_extensions/sources/Bridge.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/util/ScopeExit.h>
#include <pybind11/pybind11.h>

#include "runtime/Device.h"
#include "runtime/Error.h"
#include "runtime/Generator.h"
#include "runtime/Launch.h"
#include "runtime/Profile.h"
#include "runtime/handlers/CaptureHandler.h"
#include "simulator/cards/Engine.h"

namespace py = pybind11;

namespace openreg::cuda_extensions {
namespace {

struct Failure {
  int error = 0;
  std::string text;
  bool isSticky = false; ///< The device has died, and says so itself until it is revived.
};

thread_local Failure latest;
thread_local bool isCleared = true;
thread_local bool isInCall = false;

/// torch checks `cudaGetLastError` after each of its launches, and so raises what others have left.
struct UncheckedErrors final : LaunchHandler {
  UncheckedErrors() : LaunchHandler(Tier::Check) {}

  void onLaunch(Task& task, Next next) override {
    if (!isCleared && !latest.isSticky && !isInCall && task.what.kind != LaunchKind::Copy) {
      isCleared = true;
      throwAcceleratorError(
          latest.error,
          latest.text + "\nAn extension left this error unchecked. As on a GPU, the next kernel " +
              "of torch's reports it.");
    }
    next();
  }
};

void record(Failure failure) {
  static auto& handler = *new UncheckedErrors();
  launchHandlers.attach(handler);
  latest = std::move(failure);
  isCleared = false;
}

} // namespace

Reply call(const char* name, std::initializer_list<int64_t> arguments) {
  if (Py_IsInitialized() == 0) { // A static object's destructor is releasing something.
    return {};
  }
  const py::gil_scoped_acquire gil;
  const auto leave =
      c10::make_scope_exit([was = std::exchange(isInCall, true)] { isInCall = was; });
  const py::module_ calls = py::module_::import("openreg._simulator.cuda_extensions.calls");
  py::list values;
  for (const int64_t argument : arguments) {
    values.append(argument);
  }
  const py::object reply = calls.attr("answer")(name, values);
  if (py::isinstance<py::int_>(reply)) {
    return {.value = reply.cast<int64_t>()};
  }
  record(
      {reply.attr("code").cast<int>(), reply.attr("text").cast<std::string>(),
       reply.attr("is_sticky").cast<bool>()});
  return {.error = latest.error};
}

int lastError() {
  if (!isCleared && latest.isSticky) {
    isCleared = call("synchronize_device", {}).error == 0;
  }
  return isCleared ? 0 : latest.error;
}

void clearLastError() {
  isCleared |= !latest.isSticky;
}

void throwError(int error) {
  clearLastError();
  if (error == latest.error) {
    throwAcceleratorError(error, latest.text);
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): every answer is an integer.
  throwAcceleratorError(error, reinterpret_cast<const char*>(call("error_string", {error}).value));
}

const at::Generator& defaultGeneratorOf(int device) {
  return defaultGenerator(resolveDevice(device));
}

at::Generator newGeneratorFor(int device) {
  return newGenerator(resolveDevice(device));
}

std::pair<uint64_t, uint64_t> reserveDraws(c10::GeneratorImpl& generator, uint64_t words) {
  const c10::DeviceIndex device = generator.device().index();
  TORCH_CHECK_NOT_IMPLEMENTED(
      captureIdOf(currentStream(device)) == 0,
      "openreg cannot capture an extension's random numbers in a graph: each replay would repeat "
      "them.");
  at::Generator engine = engineOf(
      at::Generator(c10::intrusive_ptr<c10::GeneratorImpl>::reclaim_copy(&generator)), device);
  if (profile().generator == GeneratorKind::Philox) {
    const cards::Draws draws = engine.get<cards::Engine>()->reserve(words);
    return {draws.seed, draws.offset};
  }
  const std::scoped_lock lock(engine.mutex());
  return {engine.get<at::CPUGeneratorImpl>()->random64(), 0};
}

} // namespace openreg::cuda_extensions

// Loading device binaries, and launching their functions.
#include <cstdint>

#include "Simulator.h"

using namespace openreg::test;

namespace {

struct LoadedModule : TwoDevices {
  LoadedModule() {
    must(orModuleLoad(&module, OPENREG_TEST_MODULE));
    must(orModuleGetFunction(&count_visits, module, "count_visits"));
  }

  ~LoadedModule() {
    must(module == nullptr || orModuleUnload(module) == orSuccess);
  }

  orModule_t module = nullptr;
  orFunction_t count_visits = nullptr;
  orStream_t stream = new_stream();
};

} // namespace

TEST_CASE_METHOD(LoadedModule, "a function runs once for each block, in stream order", "[module]") {
  char* memory = new_device_memory(25);
  Gate gate(stream);
  must(orMemcpyAsync(memory, std::string(25, '0').data(), 25, stream));
  char* args = in_window(memory);
  CHECK(orLaunchFunction(stream, count_visits, {2, 3, 4}, &args, sizeof(args)) == orSuccess);
  args = nullptr; // The driver has its own copy.
  gate.open();
  CHECK(orStreamSynchronize(stream) == orSuccess);
  CHECK(read_text(memory, 25) == std::string(24, '1') + '0');
}

TEST_CASE_METHOD(LoadedModule, "unloading waits for a module's launches", "[module]") {
  orFunction_t copy_text = nullptr;
  must(orModuleGetFunction(&copy_text, module, "copy_text"));
  char from[] = "ran";
  char to[] = "---";
  char* const args[] = {to, from};
  orError_t from_kernel = orSuccess;
  Gate gate(stream);
  launch(stream, [&] { from_kernel = orModuleUnload(module); });
  must(orLaunchFunction(stream, copy_text, {1, 1, 1}, args, sizeof(args)));

  BackgroundCall unload([&] { return orModuleUnload(module); });
  CHECK(unload.is_blocked());
  gate.open();
  CHECK(unload.result() == orSuccess);
  module = nullptr;
  CHECK(std::string(to) == "ran");
  CHECK(from_kernel == orErrorNotPermitted);
}

TEST_CASE_METHOD(LoadedModule, "a missing binary or function is refused by name", "[module]") {
  orModule_t other = nullptr;
  for (const char* path : {"missing.so", "libc.so.6", "/proc/self/status", ""}) {
    CHECK(orModuleLoad(&other, path) == orErrorInvalidValue);
    CHECK(detail_has(path));
  }
  CHECK(other == nullptr);

  orFunction_t function = nullptr;
  for (const char* name : {"missing", "strlen"}) {
    CHECK(orModuleGetFunction(&function, module, name) == orErrorInvalidValue);
    CHECK(detail_has(name));
  }
  CHECK(function == nullptr);
}

TEST_CASE_METHOD(LoadedModule, "the calls for modules check their arguments", "[module]") {
  constexpr orDim3 kOne{1, 1, 1};
  orModule_t other = nullptr;
  orFunction_t function = nullptr;
  CHECK(orModuleLoad(nullptr, OPENREG_TEST_MODULE) == orErrorInvalidValue);
  CHECK(orModuleLoad(&other, nullptr) == orErrorInvalidValue);
  CHECK(orModuleUnload(nullptr) == orErrorInvalidHandle);
  CHECK(orModuleGetFunction(nullptr, module, "count_visits") == orErrorInvalidValue);
  CHECK(orModuleGetFunction(&function, nullptr, "count_visits") == orErrorInvalidHandle);
  CHECK(orModuleGetFunction(&function, module, nullptr) == orErrorInvalidValue);
  CHECK(orLaunchFunction(nullptr, count_visits, kOne, nullptr, 0) == orErrorInvalidHandle);
  CHECK(orLaunchFunction(stream, nullptr, kOne, nullptr, 0) == orErrorInvalidHandle);
  CHECK(orLaunchFunction(stream, count_visits, kOne, nullptr, 8) == orErrorInvalidValue);
  CHECK(orLaunchFunction(stream, count_visits, kOne, &kOne, SIZE_MAX) == orErrorInvalidValue);
  for (const orDim3 grid : {orDim3{0, 1, 1}, orDim3{1, 0, 1}, orDim3{1, 1, 0}}) {
    CHECK(orLaunchFunction(stream, count_visits, grid, nullptr, 0) == orErrorInvalidValue);
  }
}

// The driver's lifetime, its devices, and its checks of arguments.
#include <sched.h>

#include <cstdint>

#include "Simulator.h"

using namespace openreg::test;

TEST_CASE("calls fail before orInit and after orShutdown", "[device]") {
  int count = 0;
  void* pointer = nullptr;
  orDeviceProp properties{};
  CHECK(orGetDeviceProperties(&properties, 0) == orErrorNotInitialized);
  REQUIRE(init(3, kCapacity) == orSuccess);
  CHECK(init(1, kCapacity) == orErrorAlreadyInitialized);
  CHECK(orGetDeviceCount(&count) == orSuccess);
  CHECK(count == 3);
  REQUIRE(orShutdown() == orSuccess);
  CHECK(orMalloc(&pointer, 1) == orErrorNotInitialized);
  CHECK(orShutdown() == orErrorNotInitialized);
}

TEST_CASE("orInit refuses impossible devices and can be tried again", "[device]") {
  CHECK(init(0, kCapacity) == orErrorInvalidSetting);
  CHECK(init(orMaxDevices + 1, kCapacity) == orErrorInvalidSetting);
  CHECK(init(1, 0) == orErrorInvalidSetting);
  for (int shift = 0; shift <= 12; ++shift) { // The setting's own limit is 2 to the 60th.
    CHECK(
        init(orMaxDevices, SIZE_MAX >> shift) ==
        (shift < 4 ? orErrorInvalidSetting : orErrorAddressSpace));
  }
  const TwoDevices devices;
}

#ifndef OPENREG_SANITIZED // Sanitizers keep most of the address space for themselves.
TEST_CASE("the most devices, each as large as the host, cost no memory", "[device]") {
  const size_t host_memory = proc_size("/proc/meminfo", "MemTotal:");
  const size_t resident = proc_size("/proc/self/status", "VmRSS:");
  REQUIRE(init(orMaxDevices, host_memory) == orSuccess);
  for (int device = 0; device < orMaxDevices; ++device) {
    new_device_memory(host_memory, device);
  }
  CHECK(proc_size("/proc/self/status", "VmRSS:") < resident + 8 * kMiB);
  CHECK(orShutdown() == orSuccess);
}
#endif

TEST_CASE("orShutdown finishes the work that kernels go on to launch", "[device]") {
  REQUIRE(init(1, kCapacity) == orSuccess);
  bool ran = false;
  orStream_t stream = new_stream();
  Gate gate(stream);
  launch(stream, [&] { launch(new_stream(), [&] { ran = true; }, orLaunchDeferred); });

  BackgroundCall shutdown(orShutdown);
  CHECK(shutdown.is_blocked());
  gate.open();
  CHECK(shutdown.result() == orSuccess);
  CHECK(ran);
}

TEST_CASE_METHOD(TwoDevices, "a null place for a result is refused", "[error]") {
  orStream_t stream = new_stream();
  const ScopedEvent event;
  int number = 7;
  size_t size = 7;
  CHECK(orGetDeviceCount(nullptr) == orErrorInvalidValue);
  CHECK(orDriverGetVersion(nullptr) == orErrorInvalidValue);
  CHECK(orGetDeviceProperties(nullptr, 0) == orErrorInvalidValue);
  CHECK(orGetDevice(nullptr) == orErrorInvalidValue);
  CHECK(orDeviceGetStreamPriorityRange(&number, nullptr) == orErrorInvalidValue);
  CHECK(orStreamCreate(nullptr, 0) == orErrorInvalidValue);
  CHECK(orStreamGetPriority(stream, nullptr) == orErrorInvalidValue);
  CHECK(orEventCreate(nullptr, 0) == orErrorInvalidValue);
  CHECK(orEventElapsedTime(nullptr, event, event) == orErrorInvalidValue);
  CHECK(orMalloc(nullptr, 1) == orErrorInvalidValue);
  CHECK(orMallocHost(nullptr, 1) == orErrorInvalidValue);
  CHECK(orMemGetInfo(&size, nullptr) == orErrorInvalidValue);
  CHECK(orPointerGetAttributes(nullptr, &size) == orErrorInvalidValue);
  CHECK(orGetWindow(nullptr) == orErrorInvalidValue);
  CHECK(number == 7);
  CHECK(size == 7);
}

TEST_CASE_METHOD(TwoDevices, "a null stream or event is refused", "[error]") {
  orStream_t stream = new_stream();
  const ScopedEvent event;
  char* memory = new_device_memory(2);
  int number = 0;
  float time = 0;
  CHECK(orStreamGetPriority(nullptr, &number) == orErrorInvalidHandle);
  CHECK(orStreamQuery(nullptr) == orErrorInvalidHandle);
  CHECK(orStreamSynchronize(nullptr) == orErrorInvalidHandle);
  CHECK(orStreamWaitEvent(nullptr, event) == orErrorInvalidHandle);
  CHECK(orStreamWaitEvent(stream, nullptr) == orErrorInvalidHandle);
  CHECK(orLaunchKernel(nullptr, [](void*) {}, nullptr, 0) == orErrorInvalidHandle);
  CHECK(orEventDestroy(nullptr) == orErrorInvalidHandle);
  CHECK(orEventRecord(nullptr, stream) == orErrorInvalidHandle);
  CHECK(orEventRecord(event, nullptr) == orErrorInvalidHandle);
  CHECK(orEventQuery(nullptr) == orErrorInvalidHandle);
  CHECK(orEventSynchronize(nullptr) == orErrorInvalidHandle);
  CHECK(orEventElapsedTime(&time, event, nullptr) == orErrorInvalidHandle);
  CHECK(orMemcpyAsync(memory, memory + 1, 1, nullptr) == orErrorInvalidHandle);
}

TEST_CASE_METHOD(TwoDevices, "unknown flags for an event are refused", "[error]") {
  orEvent_t event = nullptr;
  CHECK(orEventCreate(&event, 2) == orErrorInvalidValue);
}

TEST_CASE_METHOD(TwoDevices, "the properties describe the simulator", "[device]") {
  orDeviceProp properties{};
  orWindow window{};
  cpu_set_t cpus;
  REQUIRE(orGetDeviceProperties(&properties, 1) == orSuccess);
  must(orGetWindow(&window));
  must(sched_getaffinity(0, sizeof(cpus), &cpus) == 0);
  CHECK(std::string(properties.name) == "openreg simulator");
  CHECK(properties.totalMemory == kCapacity);
  CHECK(properties.major == 1);
  CHECK(properties.minor == 0);
  CHECK(properties.multiProcessorCount == CPU_COUNT(&cpus));
  CHECK(properties.kernelOffset == window.offset);
}

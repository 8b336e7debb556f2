// The driver's lifetime, devices and error reporting.
#include <cstdint>
#include <set>

#include "Support.h"

using namespace openreg::test;

TEST_CASE("every error has its own name and description", "[error]") {
  std::set<std::string> texts;
  for (int code = orSuccess; code <= orErrorOperatingSystem; ++code) {
    CHECK(texts.insert(orGetErrorName(static_cast<orError_t>(code))).second);
    CHECK(texts.insert(orGetErrorString(static_cast<orError_t>(code))).second);
  }
  CHECK(std::string(orGetErrorName(orErrorForked)) == "orErrorForked");
}

TEST_CASE_METHOD(TwoDevices, "the detail describes this thread's latest failure", "[error]") {
  CHECK(orSetDevice(77) == orErrorInvalidDevice);
  CHECK(orSetDevice(0) == orSuccess);
  std::string elsewhere;
  std::thread([&] {
    elsewhere = orGetErrorDetail();
    orSetDevice(88);
  }).join();
  CHECK(elsewhere.empty());
  CHECK(detail_has("77"));
}

TEST_CASE("calls fail before orInit and after orShutdown", "[device]") {
  int count = 0;
  void* pointer = nullptr;
  CHECK(orGetDeviceCount(&count) == orErrorNotInitialized);
  REQUIRE(orInit(3, kCapacity) == orSuccess);
  CHECK(orInit(1, kCapacity) == orErrorAlreadyInitialized);
  CHECK(orGetDeviceCount(&count) == orSuccess);
  CHECK(count == 3);
  REQUIRE(orShutdown() == orSuccess);
  CHECK(orMalloc(&pointer, 1) == orErrorNotInitialized);
  CHECK(orShutdown() == orErrorNotInitialized);
}

TEST_CASE("orInit refuses impossible devices and can be tried again", "[device]") {
  CHECK(orInit(0, kCapacity) == orErrorInvalidValue);
  CHECK(orInit(orMaxDevices + 1, kCapacity) == orErrorInvalidValue);
  CHECK(orInit(1, 0) == orErrorInvalidValue);
  for (int shift = 0; shift <= 12; ++shift) {
    CHECK(orInit(orMaxDevices, SIZE_MAX >> shift) == orErrorAddressSpace);
  }
  const TwoDevices devices;
}

#ifndef OPENREG_SANITIZED // Sanitizers keep most of the address space for themselves.
TEST_CASE("the most devices, each as large as the host, cost no memory", "[device]") {
  const size_t host_memory = proc_size("/proc/meminfo", "MemTotal:");
  const size_t resident = proc_size("/proc/self/status", "VmRSS:");
  REQUIRE(orInit(orMaxDevices, host_memory) == orSuccess);
  for (int device = 0; device < orMaxDevices; ++device) {
    new_device_memory(host_memory, device);
  }
  CHECK(proc_size("/proc/self/status", "VmRSS:") < resident + 8 * kMiB);
  CHECK(orShutdown() == orSuccess);
}
#endif

TEST_CASE("orShutdown finishes the work that kernels go on to launch", "[device]") {
  REQUIRE(orInit(1, kCapacity) == orSuccess);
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

TEST_CASE_METHOD(TwoDevices, "the current device belongs to the thread", "[device]") {
  int device = -1;
  REQUIRE(orSetDevice(1) == orSuccess);
  std::thread([&] { must(orGetDevice(&device)); }).join();
  CHECK(device == 0);

  CHECK(orSetDevice(-1) == orErrorInvalidDevice);
  CHECK(orSetDevice(2) == orErrorInvalidDevice);
  CHECK(orGetDevice(&device) == orSuccess);
  CHECK(device == 1);
}

TEST_CASE_METHOD(TwoDevices, "orDeviceSynchronize waits for one device's streams", "[device]") {
  launch(new_stream(0), [] { orTrap("first stream"); });
  orStream_t slow = new_stream(0);
  Gate gate(slow);
  launch(slow, [] { orTrap("second stream"); });
  const Gate other_device(new_stream(1));

  bool has_both = false;
  BackgroundCall synchronize([&] {
    const orError_t result = orDeviceSynchronize();
    has_both = detail_has("first stream") && detail_has("second stream");
    return result;
  });
  CHECK(synchronize.is_blocked());
  gate.open();
  CHECK(synchronize.result() == orErrorLaunchFailure);
  CHECK(has_both);
  CHECK(orDeviceSynchronize() == orSuccess);
}

TEST_CASE_METHOD(TwoDevices, "later work cannot delay orDeviceSynchronize", "[device]") {
  Gate earlier(new_stream());
  orStream_t stream = new_stream();
  BackgroundCall synchronize(orDeviceSynchronize);
  const Gate later(stream);
  earlier.open();
  CHECK(synchronize.result() == orSuccess);
}

TEST_CASE_METHOD(TwoDevices, "a null place for a result is refused", "[error]") {
  orStream_t stream = new_stream();
  const ScopedEvent event;
  int number = 7;
  size_t size = 7;
  CHECK(orGetDeviceCount(nullptr) == orErrorInvalidValue);
  CHECK(orGetDevice(nullptr) == orErrorInvalidValue);
  CHECK(orDeviceGetStreamPriorityRange(&number, nullptr) == orErrorInvalidValue);
  CHECK(orStreamCreate(nullptr, 0) == orErrorInvalidValue);
  CHECK(orStreamGetDevice(stream, nullptr) == orErrorInvalidValue);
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
  CHECK(orStreamDestroy(nullptr) == orErrorInvalidHandle);
  CHECK(orStreamGetDevice(nullptr, &number) == orErrorInvalidHandle);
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
  CHECK(orMemsetAsync(memory, 0, 1, nullptr) == orErrorInvalidHandle);
}

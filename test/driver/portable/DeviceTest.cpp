// Starting the driver, devices, errors and fork.
#include <unistd.h>

#include <set>

#include "Support.h"

using namespace openreg::test;

TEST_CASE("every error has its own name and description", "[error]") {
  std::set<std::string> texts;
  for (int code = orSuccess; code <= orErrorNotSupported; ++code) {
    CHECK(texts.insert(orGetErrorName(static_cast<orError_t>(code))).second);
    CHECK(texts.insert(orGetErrorString(static_cast<orError_t>(code))).second);
  }
  CHECK(std::string(orGetErrorName(orErrorForked)) == "orErrorForked");
}

TEST_CASE_METHOD(Ready, "the detail describes this thread's latest failure", "[error]") {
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

// Hidden, because it needs a process of its own. The next test gives it one.
TEST_CASE("before orInit", "[.]") {
  const size_t threads = thread_count();
  int number = 0;
  CHECK(orDriverGetVersion(&number) == orSuccess);
  CHECK(number == orDriverVersion);
  CHECK(orGetDeviceCount(&number) == orSuccess);
  CHECK(thread_count() == threads);
  CHECK(orSetDevice(0) == orErrorNotInitialized);
  CHECK(run_in_child([] { must(orInit()); }) == 0);

  REQUIRE(orInit() == orSuccess);
  CHECK(orInit() == orErrorAlreadyInitialized);
  CHECK(last_device() == number - 1);
}

TEST_CASE("asking for the version and the device count starts nothing", "[device]") {
  const auto run_alone = [] {
    execl("/proc/self/exe", "tests", "--reporter=compact", "before orInit", nullptr);
    must(false);
  };
  CHECK(run_in_child(run_alone) == 0);
}

TEST_CASE_METHOD(Ready, "every device has properties", "[device]") {
  orDeviceProp first{};
  REQUIRE(orGetDeviceProperties(&first, 0) == orSuccess);
  for (int device = 0; device <= last_device(); ++device) {
    orDeviceProp properties{};
    size_t free = 0;
    size_t total = 0;
    REQUIRE(orGetDeviceProperties(&properties, device) == orSuccess);
    must(orSetDevice(device));
    must(orMemGetInfo(&free, &total));
    CHECK(properties.name[0] != '\0');
    CHECK(properties.totalMemory == total);
    CHECK(properties.multiProcessorCount > 0);
    CHECK(properties.kernelOffset == first.kernelOffset);
  }
  CHECK(orGetDeviceProperties(&first, -1) == orErrorInvalidDevice);
  CHECK(orGetDeviceProperties(&first, last_device() + 1) == orErrorInvalidDevice);
}

TEST_CASE_METHOD(Ready, "the current device belongs to the thread", "[device]") {
  int device = -1;
  REQUIRE(orSetDevice(last_device()) == orSuccess);
  std::thread([&] { must(orGetDevice(&device)); }).join();
  CHECK(device == 0);

  CHECK(orSetDevice(-1) == orErrorInvalidDevice);
  CHECK(orSetDevice(last_device() + 1) == orErrorInvalidDevice);
  CHECK(orGetDevice(&device) == orSuccess);
  CHECK(device == last_device());
}

TEST_CASE_METHOD(Ready, "orDeviceSynchronize waits for one device's streams", "[device]") {
  if (!has_two_devices()) {
    return;
  }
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

TEST_CASE_METHOD(Ready, "later work cannot delay orDeviceSynchronize", "[device]") {
  Gate earlier(new_stream());
  orStream_t stream = new_stream();
  BackgroundCall synchronize(orDeviceSynchronize);
  const Gate later(stream);
  earlier.open();
  CHECK(synchronize.result() == orSuccess);
}

TEST_CASE_METHOD(Ready, "a forked child may only count the devices", "[process]") {
  orStream_t stream = new_stream();
  const ScopedEvent event;
  char* device = new_device_memory(1);
  char* pinned = new_pinned_memory(1);
  must(orMemcpy(device, "p", 1));
  Gate gate(stream); // The child inherits a busy stream, but not its worker.
  gate.wait_until_entered();
  must(orEventRecord(event, stream));

  const int count = last_device() + 1;
  const auto call_everything = [&] {
    int number = 0;
    size_t size = 0;
    float time = 0;
    void* pointer = nullptr;
    orEvent_t new_event = nullptr;
    orPointerAttributes attributes{};
    orDeviceProp properties{};
    must(orDriverGetVersion(&number));
    must(orGetDeviceCount(&number));
    must(number == count);
    for (const orError_t result : {
             orInit(),
             orGetDeviceProperties(&properties, 0),
             orGetDevice(&number),
             orSetDevice(0),
             orDeviceSynchronize(),
             orDeviceGetStreamPriorityRange(&number, &number),
             orStreamCreate(&stream, 0),
             orStreamGetPriority(stream, &number),
             orStreamQuery(stream),
             orStreamSynchronize(stream),
             orStreamWaitEvent(stream, event),
             orLaunchKernel(
                 stream, [](void*) {}, nullptr, orLaunchDefault),
             orTrap("forked"),
             orEventCreate(&new_event, orEventDefault),
             orEventRecord(event, stream),
             orEventQuery(event),
             orEventSynchronize(event),
             orEventElapsedTime(&time, event, event),
             orEventDestroy(event),
             orMalloc(&pointer, 1),
             orMallocHost(&pointer, 1),
             orMemGetInfo(&size, &size),
             orPointerGetAttributes(&attributes, device),
             orMemcpy(device, "c", 1),
             orMemcpyAsync(device, "c", 1, stream),
             orFree(device),
             orFreeHost(pinned),
         }) {
      must(result == orErrorForked);
    }
  };
  CHECK(run_in_child(call_everything) == 0);
  gate.open();
  CHECK(orStreamSynchronize(stream) == orSuccess);
  CHECK(read_text(device, 1) == "p");
}

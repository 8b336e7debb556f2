#include "runtime/Stream.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "runtime/Device.h"
#include "runtime/Error.h"
#include "runtime/Event.h"
#include "runtime/handlers/CaptureHandler.h"
#include "runtime/handlers/StreamObserver.h"

namespace openreg {
namespace {

// Id 0 is the default stream, as torch requires. The pools follow, least urgent first.
constexpr int kPoolSize = 32;
constexpr int kMaxPools = 4;
constexpr int kStreamCount = 1 + (kMaxPools * kPoolSize);

struct DeviceStreams {
  std::array<std::atomic<orStream_t>, kStreamCount> handles; ///< Null until first used.
  std::array<std::atomic<unsigned>, kMaxPools> handedOut;
};

std::array<DeviceStreams, orMaxDevices> streams;
thread_local std::array<std::uint8_t, orMaxDevices> currentIds;

C10_NOINLINE orStream_t create(c10::DeviceIndex device, c10::StreamId id) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  auto& slot = streams[device].handles[id];
  if (slot == nullptr) {
    const DeviceGuard guard(device);
    const int pool = id == 0 ? 0 : static_cast<int>((id - 1) / kPoolSize);
    orStream_t handle = nullptr;
    check(orStreamCreate(&handle, priorityRange().first - pool));
    slot = handle;
  }
  return slot;
}

Stream withId(c10::DeviceIndex device, c10::StreamId id) {
  return Stream(c10::Stream(c10::Stream::UNSAFE, c10::Device(kOpenReg, device), id));
}

} // namespace

Stream::Stream(c10::Stream stream) : stream_(stream) {
  TORCH_CHECK(
      stream.device_type() == kOpenReg && stream.device_index() >= 0 && stream.id() >= 0 &&
          stream.id() < kStreamCount,
      "Expected an openreg stream, but got ", stream);
  const c10::DeviceIndex device = resolveDevice(stream.device_index());
  handle_ = streams[device].handles[stream.id()].load(std::memory_order_acquire);
  if (C10_UNLIKELY(handle_ == nullptr)) {
    handle_ = create(device, stream.id());
  }
}

int Stream::priority() const {
  int priority = 0;
  check(orStreamGetPriority(handle_, &priority));
  return priority;
}

bool Stream::query() const {
  return checkReady(orStreamQuery(handle_));
}

void Stream::synchronize() const {
  check(orStreamSynchronize(handle_));
}

void Stream::wait(const Stream& other) const {
  if (other == *this || captureHandlers.ask(&CaptureHandler::captureStreamWait, other, *this)) {
    return;
  }
  streamObservers.notify(&StreamObserver::onStreamWait, other, *this);
  Event(other).block(*this);
}

Stream defaultStream(c10::DeviceIndex device) {
  return withId(resolveDevice(device), 0);
}

// Every operator calls this twice. Inlined, its repeated checks fold into one.
[[gnu::flatten]] Stream currentStream(c10::DeviceIndex device) {
  device = resolveDevice(device);
  return withId(device, currentIds[device]);
}

c10::Stream nameCurrentStream(c10::DeviceIndex device) {
  device = resolveLazily(device);
  return c10::Stream(c10::Stream::UNSAFE, c10::Device(kOpenReg, device), currentIds[device]);
}

std::pair<int, int> priorityRange() {
  lazyInit();
  int least = 0;
  int greatest = 0;
  check(orDeviceGetStreamPriorityRange(&least, &greatest));
  return {least, std::max(greatest, least - kMaxPools + 1)};
}

Stream poolStream(int priority, c10::DeviceIndex device) {
  device = resolveDevice(device);
  const auto [least, greatest] = priorityRange();
  const int pool = least - std::clamp(priority, greatest, least);
  const unsigned turn = streams[device].handedOut[pool]++ % kPoolSize;
  return withId(device, 1 + (pool * kPoolSize) + static_cast<int>(turn));
}

void setCurrentStream(const Stream& stream) {
  currentIds[stream.deviceIndex()] = static_cast<std::uint8_t>(stream.unwrap().id());
}

} // namespace openreg

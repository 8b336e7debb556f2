#include "runtime/HostSync.h"

#include "runtime/Error.h"

#include <atomic>

#include "runtime/Launch.h"
#include "runtime/handlers/StreamObserver.h"

namespace openreg {
namespace {

std::atomic<SyncDebugMode> debugMode{SyncDebugMode::Default};
std::atomic<int64_t> count{0};

} // namespace

SyncDebugMode syncDebugMode() {
  return debugMode.load(std::memory_order_relaxed);
}

void setSyncDebugMode(SyncDebugMode mode) {
  debugMode = mode;
}

int64_t syncCount() {
  return count;
}

void countSync(std::string_view op) {
  streamObservers.notify(&StreamObserver::beforeSync, op);
  count.fetch_add(1, std::memory_order_relaxed);
}

void declareSync(std::string_view op) {
  if (isInHostWork()) {
    return;
  }
  streamObservers.notify(&StreamObserver::beforeSync, op);
  const SyncDebugMode mode = syncDebugMode();
  TORCH_CHECK(
      mode != SyncDebugMode::Error, "called a synchronizing ", deviceAlias(), " operation: ", op);
  if (mode == SyncDebugMode::Warn) {
    TORCH_WARN("called a synchronizing ", deviceAlias(), " operation: ", op);
  }
  count.fetch_add(1, std::memory_order_relaxed);
}

void finishSync(const Stream& stream) {
  stream.synchronize();
  if (streamObservers.any() && !isInHostWork()) {
    streamObservers.notify(&StreamObserver::onStreamComplete, stream);
  }
}

} // namespace openreg

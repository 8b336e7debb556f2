#include "runtime/HostSync.h"

#include <atomic>

#include "runtime/Capture.h"
#include "runtime/Launch.h"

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

void countSync() {
  notify(&Observer::beforeSync);
  count.fetch_add(1, std::memory_order_relaxed);
}

void declareSync(std::string_view op) {
  if (HostWork::isRunning()) {
    return;
  }
  if (Capturer* const active = capturer()) {
    active->checkHostMayWait(op);
  }
  const SyncDebugMode mode = syncDebugMode();
  TORCH_CHECK(mode != SyncDebugMode::Error, "called a synchronizing openreg operation: ", op);
  if (mode == SyncDebugMode::Warn) {
    TORCH_WARN("called a synchronizing openreg operation: ", op);
  }
  countSync();
}

void finishSync(const Stream& stream) {
  stream.synchronize();
  if (isObserved() && !HostWork::isRunning()) {
    notify(&Observer::onStreamComplete, stream);
  }
}

} // namespace openreg

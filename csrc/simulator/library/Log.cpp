// Tells the `openreg` logger of launches, allocations and frees.
#include <mutex>
#include <string>
#include <vector>

#include "python/Bindings.h"
#include "runtime/Launch.h"
#include "runtime/handlers/MemoryObserver.h"

namespace openreg {
namespace {

/// Memory is freed on any thread, under any lock and in the middle of garbage collection, where
/// Python must not be called. So lines are queued, and written at the next launch or by the main
/// thread between two bytecodes.
class DebugLog final : public LaunchHandler, public MemoryObserver {
 public:
  DebugLog() : LaunchHandler(Tier::Watch) {}

  void onLaunch(Task& task, Next next) override {
    const Launch& what = task.what;
    const Stream& stream = task.stream;
    const char* kind = what.kind == LaunchKind::Fallback ? "host kernel " : "kernel ";
    add(c10::str(kind, what.op, " on ", stream.device(), ", stream ", stream.unwrap().id()));
    if (Py_IsInitialized() != 0 && PyGILState_GetThisThreadState() != nullptr) {
      const py::gil_scoped_acquire gil;
      flush();
    }
    next();
  }

  void onAllocate(void* pointer, size_t size, c10::DeviceIndex device) override {
    add(c10::str("allocate ", size, " bytes at ", pointer, " on openreg:", int{device}));
  }

  void onFree(void* pointer, c10::ArrayRef<Stream> /*recorded*/) override {
    add(c10::str("free ", pointer));
  }

  /// Needs the GIL.
  void flush() {
    std::unique_lock lock(mutex_);
    const std::vector<std::string> lines = std::exchange(lines_, {});
    lock.unlock();
    for (const std::string& line : lines) {
      write(line);
    }
  }

  py::object write;

 private:
  void add(std::string line) {
    const std::scoped_lock lock(mutex_);
    lines_.push_back(std::move(line));
    if (Py_IsInitialized() != 0 && !isScheduled_.exchange(true)) {
      isScheduled_ = Py_AddPendingCall(flushPending, this) == 0;
    }
  }

  static int flushPending(void* self) {
    try {
      static_cast<DebugLog*>(self)->isScheduled_ = false;
      static_cast<DebugLog*>(self)->flush();
      return 0;
    } catch (py::error_already_set& error) {
      error.restore();
      return -1;
    }
  }

  std::mutex mutex_;
  std::vector<std::string> lines_;
  std::atomic<bool> isScheduled_{false};
};

void bindLog(py::module_& m) {
  static auto& log = *new DebugLog();
  m.def("start", [](py::object write) {
    log.write = std::move(write);
    launchHandlers.attach(log);
    memoryObservers.attach(log);
  });
  m.def("stop", [] {
    launchHandlers.detach(log);
    memoryObservers.detach(log);
  });
}

const bool logIsBound = addSubmodule("log", bindLog);

} // namespace
} // namespace openreg

#include "integrations/profiler/Tracer.h"

#include <ATen/core/TensorBase.h>
#include <c10/util/ApproximateClock.h>
#include <c10/util/ScopeExit.h>
#include <unistd.h>

#include <mutex>

#include "runtime/Device.h"
#include "runtime/Error.h"
#include "runtime/Launch.h"
#include "runtime/allocator/MemoryEvent.h"
#include "runtime/handlers/MemoryObserver.h"

namespace openreg::profiler {
namespace {

/// Counts the traces, so that a thread can drop what an earlier one left open.
std::atomic<uint64_t> traceNumber{0};

/// Has `stream` write the time to `slot`, which lives in `record`.
void stamp(
    const Stream& stream, const std::shared_ptr<Record>& record, std::atomic<int64_t>& slot) {
  using Slot = std::shared_ptr<std::atomic<int64_t>>;
  auto* const owned = new Slot(record, &slot);
  const auto kernel = [](void* args) {
    const std::unique_ptr<Slot> time(static_cast<Slot*>(args));
    **time = c10::getTime();
  };
  const orError_t result = orLaunchKernel(stream.handle(), kernel, owned, orLaunchDefault);
  if (result != orSuccess) {
    delete owned;
    checkOrWarn(result);
  }
}

/// Copies get CUDA's names.
void describe(const Task& task, Record& record) {
  const Launch& what = task.what;
  if (what.op == "aten::item") {
    record.isCopy = true;
    record.name = "Memcpy DtoH";
    record.bytes = task.copy->size;
    return;
  }
  if (what.kind != LaunchKind::Copy) {
    record.name = c10::str(what.kind == LaunchKind::Fallback ? "fallback: " : "kernel: ", what.op);
    return;
  }
  const auto side = [](c10::ArrayRef<const at::TensorBase*> tensors) {
    return !tensors.empty() && tensors.front()->is_cpu() ? 'H' : 'D';
  };
  record.isCopy = true;
  record.name = c10::str("Memcpy ", side(what.reads), "to", side(what.writes));
  const size_t untyped = task.copy ? task.copy->size : 0;
  record.bytes = what.writes.empty() ? untyped : what.writes.front()->nbytes();
}

class Tracer final : public LaunchHandler, public MemoryObserver {
 public:
  Tracer() : LaunchHandler(Tier::Watch) {}

  void onLaunch(Task& task, Next next) override {
    const Stream& stream = task.stream;
    thread_local const int32_t thread = gettid();
    const Scopes& scopes = openScopes();
    const auto launching = std::make_shared<Record>();
    Record& record = *launching;
    describe(task, record);
    record.device = stream.deviceIndex();
    record.stream = stream.unwrap().id();
    record.thread = thread;
    record.operatorId = scopes.operators.empty() ? 0 : scopes.operators.back();
    record.annotationId = scopes.annotations.empty() ? 0 : scopes.annotations.back();
    {
      const std::scoped_lock lock(mutex_);
      records_.push_back(launching);
    }
    record.callBegin = c10::getTime();
    stamp(stream, launching, record.begin);
    if (task.what.kind == LaunchKind::Fallback) {
      record.callEnd = c10::getTime(); // So that its results count as its operator's own memory.
    }
    const auto finish = c10::make_scope_exit([&] {
      stamp(stream, launching, record.end);
      if (record.callEnd == 0) {
        record.callEnd = c10::getTime();
      }
    });
    next();
  }

  void onMemoryEvent(const MemoryEvent& event) override {
    const c10::Device device(kOpenReg, event.device);
    const auto size = static_cast<int64_t>(event.size);
    if (event.action == MemoryEvent::Action::OOM) {
      c10::reportOutOfMemoryToProfiler(size, event.allocated, event.reserved, device);
    } else if (
        const bool taken = event.action == MemoryEvent::Action::ALLOC;
        taken || event.action == MemoryEvent::Action::FREE_REQUESTED) {
      c10::reportMemoryUsageToProfiler(
          event.pointer, taken ? size : -size, event.allocated, event.reserved, device);
    }
  }

  std::vector<std::shared_ptr<Record>> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(records_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Record>> records_;
};

Tracer& tracer() {
  static auto& instance = *new Tracer();
  return instance;
}

} // namespace

void startTracing() {
  if (!inBadFork()) {
    tracer().take(); // A launch may have overlapped the last stop.
    launchHandlers.attach(tracer());
    memoryObservers.attach(tracer());
  }
}

std::vector<std::shared_ptr<Record>> stopTracing() {
  launchHandlers.detach(tracer());
  memoryObservers.detach(tracer());
  ++traceNumber;
  return inBadFork() ? std::vector<std::shared_ptr<Record>>() : tracer().take();
}

Scopes& openScopes() {
  thread_local Scopes scopes;
  thread_local uint64_t number = 0;
  if (std::exchange(number, traceNumber) != traceNumber) {
    scopes = {};
  }
  return scopes;
}

} // namespace openreg::profiler

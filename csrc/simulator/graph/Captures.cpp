#include "simulator/graph/Captures.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "runtime/Error.h"
#include "runtime/Pointers.h"
#include "runtime/allocator/Caches.h"
#include "runtime/handlers/CaptureHandler.h"
#include "runtime/handlers/LaunchHandler.h"
#include "runtime/handlers/StreamObserver.h"
#include "simulator/graph/FallbackCapture.h"
#include "simulator/graph/GeneratorStates.h"

namespace openreg::graph {
namespace {

/// A point in a capture: how many of each stream's nodes come before it.
using Progress = std::map<orStream_t, size_t>;

struct Capture {
  uint64_t id;
  Stream origin;
  c10::MempoolId_t pool;
  at::GraphCaptureMode mode;
  std::thread::id thread;
  Captured result;
  std::unordered_map<Stream, Progress> streams;
  std::map<orEvent_t, Progress> events;

  [[noreturn]] void spoil(const std::string& reason) {
    if (result.failure.empty()) {
      result.failure = reason;
    }
    C10_THROW_ERROR(Error, reason);
  }

  [[noreturn]] void refuse(std::string_view op, std::string_view why = "") {
    spoil(
        c10::str(
            deviceAlias(), " error: operation not permitted when stream is capturing. ", op,
            " cannot be part of a graph", why, ". Do it before or after the capture."));
  }
};

class Captures final : public LaunchHandler, public CaptureHandler, public StreamObserver {
 public:
  Captures() : LaunchHandler(Tier::Record) {}

  uint64_t begin(const Stream& stream, c10::MempoolId_t pool, at::GraphCaptureMode mode) {
    const std::scoped_lock lock(mutex_);
    TORCH_CHECK(find(stream) == nullptr, "The current stream is already capturing a graph.");
    const uint64_t id = ++lastId_;
    join(
        all_.emplace(id, Capture{id, stream, pool, mode, std::this_thread::get_id()}).first->second,
        stream);
    captureHandlers.attach(*this);
    streamObservers.attach(*this);
    launchHandlers.attach(*this);
    return id;
  }

  Captured end(uint64_t id) {
    const std::scoped_lock lock(mutex_);
    auto entry = all_.extract(id);
    if (all_.empty()) {
      captureHandlers.detach(*this);
      streamObservers.detach(*this);
      launchHandlers.detach(*this);
    }
    Capture& capture = entry.mapped();
    Progress& reached = capture.streams.at(capture.origin);
    for (auto& [stream, progress] : capture.streams) {
      caches().with(stream.deviceIndex(), [id = stream.unwrap().id()](BlockCache& cache) {
        cache.routes.erase(id);
      });
      if (reached[stream.handle()] < progress[stream.handle()] && capture.result.failure.empty()) {
        capture.result.failure = c10::str(
            deviceAlias(), " error: capturing stream has unjoined work. It has to wait for stream ",
            stream.unwrap().id(), " before the capture ends.");
      }
    }
    return std::move(capture.result);
  }

  uint64_t captureId(const Stream& stream) override {
    const std::scoped_lock lock(mutex_);
    const Capture* capture = find(stream);
    return capture == nullptr ? 0 : capture->id;
  }

  void onLaunch(Task& task, Next next) override {
    const Launch& what = task.what;
    const Stream& stream = task.stream;
    if (captureId(stream) == 0) {
      next();
      return;
    }
    if (task.op != nullptr) {
      captureFallback(task); // Which launches a kernel in its place.
      return;
    }
    if (task.copy) {
      const auto isPageable = [](const void* pointer) {
        return attributesOf(pointer).type == orMemoryTypeUnregistered;
      };
      if (isPageable(task.copy->to) || isPageable(task.copy->from)) {
        refuseCapture("A copy to or from the host that is not of pinned memory", stream);
      }
      task.kernel =
          makeKernel([copy = *task.copy] { check(orMemcpy(copy.to, copy.from, copy.size)); });
    }
    if (!task.kernel || task.isDeferred) {
      refuseCapture(what.op, stream);
    }
    Node node(what, std::move(task.kernel), task.onHost);
    const std::scoped_lock lock(mutex_);
    Capture* capture = find(stream);
    TORCH_CHECK(capture != nullptr, "Another thread ended the capture during ", what.op);
    capture->result.nodes.push_back(std::move(node));
    ++capture->streams.at(stream)[stream.handle()];
  }

  bool captureEventRecord(orEvent_t event, const Stream& stream) override {
    const std::scoped_lock lock(mutex_);
    forget(event);
    Capture* capture = find(stream);
    if (capture != nullptr) {
      capture->events[event] = capture->streams.at(stream);
    }
    return capture != nullptr;
  }

  bool captureEventWait(orEvent_t event, const Stream& waiter) override {
    const std::scoped_lock lock(mutex_);
    Capture* source = find(event);
    return wait(source, source == nullptr ? Progress() : source->events.at(event), waiter);
  }

  bool captureStreamWait(const Stream& stream, const Stream& waiter) override {
    const std::scoped_lock lock(mutex_);
    Capture* source = find(stream);
    return wait(source, source == nullptr ? Progress() : source->streams.at(stream), waiter);
  }

  bool captureSetState(
      const at::Generator& engine, const c10::TensorImpl& state, const Stream& stream) override {
    return generatorStates_.captureSet(captureId(stream), engine, state, stream);
  }

  void onGetState(
      const at::Generator& engine, c10::TensorImpl& state, const Stream& stream) override {
    if (const uint64_t capture = captureId(stream); capture != 0) {
      generatorStates_.captureGet(capture, engine, state, stream);
    }
  }

  void onEventDestroy(orEvent_t event) override {
    const std::scoped_lock lock(mutex_);
    forget(event);
  }

  void beforeHostCall(std::string_view op, const Subject& subject) override {
    const std::scoped_lock lock(mutex_);
    if (Capture* capture = std::visit([&](const auto& each) { return find(each); }, subject)) {
      capture->refuse(op);
    }
  }

  void beforeSync(std::string_view op) override {
    const Stream current = currentStream();
    const std::scoped_lock lock(mutex_);
    for (auto& [id, capture] : all_) {
      if (capture.streams.contains(current)) {
        capture.refuse(op, ", because the host has to wait for its result");
      }
      checkMode(capture, c10::str(op, " waits for a device while another stream captures a graph"));
    }
  }

  void beforeUnsafeCall(std::string_view op) override {
    const std::scoped_lock lock(mutex_);
    for (auto& [id, capture] : all_) {
      checkMode(capture, c10::str(op, " is unsafe while a graph is being captured"));
    }
  }

 private:
  static void checkMode(Capture& capture, const std::string& offence) {
    if (capture.mode != at::GraphCaptureMode::Relaxed &&
        (capture.mode != at::GraphCaptureMode::ThreadLocal ||
         capture.thread == std::this_thread::get_id())) {
      capture.spoil(
          c10::str(
              deviceAlias(), " error: operation not permitted when stream is capturing. ", offence,
              ". capture_error_mode=\"relaxed\" allows that."));
    }
  }

  Capture* find(const Stream& stream) {
    const auto found = std::ranges::find_if(
        all_, [&](const auto& entry) { return entry.second.streams.contains(stream); });
    return found == all_.end() ? nullptr : &found->second;
  }

  Capture* find(orEvent_t event) {
    const auto found = std::ranges::find_if(
        all_, [&](const auto& entry) { return entry.second.events.contains(event); });
    return found == all_.end() ? nullptr : &found->second;
  }

  Capture* find(c10::DeviceIndex device) {
    const auto found = std::ranges::find_if(
        all_, [&](const auto& entry) { return entry.second.origin.deviceIndex() == device; });
    return found == all_.end() ? nullptr : &found->second;
  }

  void forget(orEvent_t event) {
    for (auto& [id, capture] : all_) {
      capture.events.erase(event);
    }
  }

  static void join(Capture& capture, const Stream& stream) {
    capture.streams.try_emplace(stream);
    caches().with(stream.deviceIndex(), [&](BlockCache& cache) {
      cache.routes[stream.unwrap().id()] = capture.pool;
    });
  }

  bool wait(Capture* source, const Progress& awaited, const Stream& waiter) {
    Capture* const own = find(waiter);
    if (own != nullptr && own != source) {
      own->spoil(
          std::string(deviceAlias()) +
          " error: dependency created on uncaptured work in another stream. A capturing "
          "stream can wait only for work in its own capture.");
    }
    if (source == nullptr) {
      return false;
    }
    if (own == nullptr) {
      if (waiter.deviceIndex() != source->origin.deviceIndex() ||
          waiter == defaultStream(waiter.deviceIndex())) {
        source->spoil(
            std::string(deviceAlias()) +
            " error: operation would make a default stream, or a stream of another device, "
            "depend on a capturing stream. For a backward pass, warm up on a side stream.");
      }
      join(*source, waiter);
    }
    Progress& progress = source->streams.at(waiter);
    for (const auto& [stream, count] : awaited) {
      progress[stream] = std::max(progress[stream], count);
    }
    return true;
  }

  std::mutex mutex_;
  std::map<uint64_t, Capture> all_;
  uint64_t lastId_ = 0;
  GeneratorStates generatorStates_;
};

Captures& captures() {
  static auto& instance = *new Captures();
  return instance;
}

} // namespace

uint64_t beginCapture(const Stream& stream, c10::MempoolId_t pool, at::GraphCaptureMode mode) {
  return captures().begin(stream, pool, mode);
}

bool isCapturing(const Stream& stream) {
  return captureIdOf(stream) != 0;
}

void refuseCapture(std::string_view op, const Stream& stream) {
  captureHandlers.notify(&CaptureHandler::beforeHostCall, op, stream);
}

Captured endCapture(uint64_t id) {
  return captures().end(id);
}

} // namespace openreg::graph

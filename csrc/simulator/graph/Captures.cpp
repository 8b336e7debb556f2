#include "simulator/graph/Captures.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "simulator/graph/FallbackCapture.h"
#include "runtime/allocator/Allocator.h"
#include "runtime/Capture.h"
#include "runtime/Device.h"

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
            "openreg error: operation not permitted when stream is capturing. ", op,
            " cannot be part of a graph", why, ". Do it before or after the capture."));
  }
};

class Captures final : public Capturer {
 public:
  uint64_t begin(const Stream& stream, c10::MempoolId_t pool, at::GraphCaptureMode mode) {
    const std::scoped_lock lock(mutex_);
    TORCH_CHECK(find(stream) == nullptr, "The current stream is already capturing a graph.");
    const uint64_t id = ++lastId_;
    join(
        all_.emplace(id, Capture{id, stream, pool, mode, std::this_thread::get_id()}).first->second,
        stream);
    setCapturer(this);
    captureFallbacks(true);
    return id;
  }

  Captured end(uint64_t id) {
    const std::scoped_lock lock(mutex_);
    auto entry = all_.extract(id);
    if (all_.empty()) {
      captureFallbacks(false);
      setCapturer(nullptr);
    }
    Capture& capture = entry.mapped();
    Progress& reached = capture.streams.at(capture.origin);
    for (auto& [stream, progress] : capture.streams) {
      stopRouting(stream);
      if (reached[stream.handle()] < progress[stream.handle()] && capture.result.failure.empty()) {
        capture.result.failure = c10::str(
            "openreg error: capturing stream has unjoined work. It has to wait for stream ",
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

  void record(
      const Launch& what,
      const Stream& stream,
      std::unique_ptr<detail::Kernel> kernel,
      bool onHost) override {
    Node node(what, std::move(kernel), onHost);
    const std::scoped_lock lock(mutex_);
    Capture* capture = find(stream);
    TORCH_CHECK(capture != nullptr, "Another thread ended the capture during ", what.op);
    capture->result.nodes.push_back(std::move(node));
    ++capture->streams.at(stream)[stream.handle()];
  }

  bool recordEvent(orEvent_t event, const Stream& stream) override {
    const std::scoped_lock lock(mutex_);
    forget(event);
    Capture* capture = find(stream);
    if (capture != nullptr) {
      capture->events[event] = capture->streams.at(stream);
    }
    return capture != nullptr;
  }

  bool waitEvent(orEvent_t event, const Stream& waiter) override {
    const std::scoped_lock lock(mutex_);
    Capture* source = find(event);
    return wait(source, source == nullptr ? Progress() : source->events.at(event), waiter);
  }

  bool waitStream(const Stream& stream, const Stream& waiter) override {
    const std::scoped_lock lock(mutex_);
    Capture* source = find(stream);
    return wait(source, source == nullptr ? Progress() : source->streams.at(stream), waiter);
  }

  void destroyEvent(orEvent_t event) override {
    const std::scoped_lock lock(mutex_);
    forget(event);
  }

  void checkNotCapturing(std::string_view op, const Stream& stream) override {
    const std::scoped_lock lock(mutex_);
    if (Capture* capture = find(stream)) {
      capture->refuse(op);
    }
  }

  void checkNotCapturing(std::string_view op, orEvent_t event) override {
    const std::scoped_lock lock(mutex_);
    if (Capture* capture = find(event)) {
      capture->refuse(op);
    }
  }

  void checkNotCapturing(std::string_view op, c10::DeviceIndex device) override {
    const std::scoped_lock lock(mutex_);
    for (auto& [id, capture] : all_) {
      if (capture.origin.deviceIndex() == device) {
        capture.refuse(op);
      }
    }
  }

  void checkHostMayWait(std::string_view op) override {
    const Stream current = currentStream();
    const std::scoped_lock lock(mutex_);
    for (auto& [id, capture] : all_) {
      if (capture.streams.contains(current)) {
        capture.refuse(op, ", because the host has to wait for its result");
      }
      if (capture.mode != at::GraphCaptureMode::Relaxed &&
          (capture.mode != at::GraphCaptureMode::ThreadLocal ||
           capture.thread == std::this_thread::get_id())) {
        capture.spoil(
            c10::str(
                "openreg error: operation not permitted when stream is capturing. ", op,
                " waits for a device while another stream captures a graph. "
                "capture_error_mode=\"relaxed\" allows that."));
      }
    }
  }

 private:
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

  void forget(orEvent_t event) {
    for (auto& [id, capture] : all_) {
      capture.events.erase(event);
    }
  }

  static void join(Capture& capture, const Stream& stream) {
    capture.streams.try_emplace(stream);
    routeToPool(stream, capture.pool);
  }

  bool wait(Capture* source, const Progress& awaited, const Stream& waiter) {
    Capture* const own = find(waiter);
    if (own != nullptr && own != source) {
      own->spoil(
          "openreg error: dependency created on uncaptured work in another stream. A capturing "
          "stream can wait only for work in its own capture.");
    }
    if (source == nullptr) {
      return false;
    }
    if (own == nullptr) {
      if (waiter.deviceIndex() != source->origin.deviceIndex() ||
          waiter == defaultStream(waiter.deviceIndex())) {
        source->spoil(
            "openreg error: operation would make a default stream, or a stream of another device, "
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
};

Captures& captures() {
  static auto& instance = *new Captures();
  return instance;
}

} // namespace

uint64_t beginCapture(const Stream& stream, c10::MempoolId_t pool, at::GraphCaptureMode mode) {
  return captures().begin(stream, pool, mode);
}

Captured endCapture(uint64_t id) {
  return captures().end(id);
}

} // namespace openreg::graph

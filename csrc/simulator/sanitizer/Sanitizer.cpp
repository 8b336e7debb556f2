// Connects the checker to the runtime: locking, delivery of findings, and the process's exit.
#include "simulator/sanitizer/Sanitizer.h"

#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <mutex>

#include "runtime/Device.h"
#include "runtime/Strictness.h"
#include "simulator/sanitizer/Checker.h"
#include "simulator/window/Faults.h"
#include "simulator/sanitizer/Frontend.h"

namespace openreg::sanitizer {
namespace {

constexpr size_t kMostFindings = 100;

thread_local Submission submission;

bool resolveFault(const char* address);

class Sanitizer final : public Observer {
 public:
  void start() {
    const std::scoped_lock lock(mutex_);
    if (depth_++ == 0) {
      checker_ = std::make_unique<Checker>();
      attach(*this);
      strictChecks = true;
    }
  }

  std::optional<Finding> stop() {
    const std::scoped_lock lock(mutex_);
    TORCH_CHECK(depth_ > 0, "The sanitizer is not running");
    collect();
    std::optional<Finding> finding = popUnraised();
    if (--depth_ == 0) {
      detach(*this);
      strictChecks = false;
      checker_.reset();
      unraised_.clear();
    }
    return finding;
  }

  std::vector<Finding> takeFindings() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(all_, {});
  }

  /// Prints what nothing was left to raise, and returns whether there was any.
  bool printUnraised() {
    const std::scoped_lock lock(mutex_);
    collect();
    for (const Finding& finding : unraised_) {
      std::fprintf(stderr, "openreg.HazardError: %s\n", finding.message.c_str());
    }
    return !unraised_.empty();
  }

  /// A child has no device, and its copy of the pinned memory is its own, so it drops the guards.
  static void handleForks(Sanitizer& sanitizer) {
    static Sanitizer& self = sanitizer;
    pthread_atfork(
        [] { self.mutex_.lock(); }, [] { self.mutex_.unlock(); },
        [] {
          self.checker_.reset();
          self.unraised_.clear();
          self.mutex_.unlock();
        });
  }

  bool onFault(const char* address) {
    std::optional<Access> raced;
    bool resolved = false;
    with([&](Checker& checker) { resolved = checker.guards.onFault(address, raced); });
    if (raced) {
      Finding finding = hostRace(*raced, frontend.callSite());
      with([&](Checker& /*checker*/) { defer(std::move(finding)); });
    }
    return resolved || liftStaleGuard(address);
  }

  void onLaunch(const Launch& what, const Stream& stream) override {
    if (what.kind == LaunchKind::Fallback) {
      stream.synchronize(); // Poison is written from the host.
    }
    submission = {};
    std::string site = frontend.callSite();
    check(
        [&](Checker& checker) { return checker.begin(what, stream, std::move(site), submission); });
  }

  void onSubmitted(const Launch& what, const Stream& stream) override {
    Submission finished = std::exchange(submission, {});
    if (!finished.work) {
      return;
    }
    if (!finished.pinned.empty()) {
      stream.synchronize(); // The driver must be done with the pages before they are protected.
      resolveFaultsWith(resolveFault);
    }
    std::optional<Finding> finding;
    with([&](Checker& checker) { finding = remember(checker.end(what, stream, finished)); });
    raise(finding);
  }

  void onMove(void* to, const void* from, size_t size, const Stream& stream) override {
    std::string site = frontend.callSite();
    check([&](Checker& checker) {
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is only a key.
      char* source = const_cast<char*>(static_cast<const char*>(from));
      return checker.move(
          static_cast<char*>(to), source, static_cast<int64_t>(size), stream, std::move(site));
    });
  }

  void onEventRecord(orEvent_t event, const Stream& stream) override {
    with([&](Checker& checker) { checker.clocks.events[event] = checker.clocks.of(stream); });
  }

  void onEventWait(orEvent_t event, const Stream& waiter) override {
    with([&](Checker& checker) { checker.clocks.of(waiter).merge(checker.clocks.events[event]); });
  }

  void onEventDestroy(orEvent_t event) override {
    with([&](Checker& checker) { checker.clocks.events.erase(event); });
  }

  void onStreamWait(const Stream& source, const Stream& waiter) override {
    with([&](Checker& checker) { checker.clocks.of(waiter).merge(checker.clocks.of(source)); });
  }

  void onEventComplete(orEvent_t event) override {
    learn([&](Clocks& clocks) { clocks.host.merge(clocks.events[event]); });
  }

  void onStreamComplete(const Stream& stream) override {
    learn([&](Clocks& clocks) { clocks.host.merge(clocks.of(stream)); });
  }

  void onDeviceComplete(c10::DeviceIndex device) override {
    learn([&](Clocks& clocks) { clocks.completeDevice(device); });
  }

  void onAllocate(void* pointer, size_t size, c10::DeviceIndex /*device*/) override {
    const bool isResult = HostWork::isRunning() && submission.work;
    std::string site = isResult ? submission.work->callSite : frontend.callSite();
    auto* base = static_cast<char*>(pointer);
    if (isResult) {
      submission.results.push_back(base);
    }
    with([&](Checker& checker) {
      checker.shadow.allocate(
          base, static_cast<int64_t>(size), std::move(site), checker.clocks.host);
    });
  }

  void onFree(void* pointer, c10::ArrayRef<Stream> recorded) override {
    with([&](Checker& checker) {
      checker.guards.forget(static_cast<char*>(pointer));
      checker.shadow.free(static_cast<char*>(pointer), checker.clocks, recorded);
    });
  }

  void onShare(void* pointer) override {
    with([&](Checker& checker) { checker.shadow.assumeWritten(static_cast<char*>(pointer)); });
  }

 private:
  /// Another thread may have stopped the sanitizer since this one was notified.
  template <typename Action>
  void with(const Action& action) {
    const std::scoped_lock lock(mutex_);
    if (checker_) {
      action(*checker_);
    }
  }

  template <typename Action>
  void learn(const Action& action) {
    with([&](Checker& checker) {
      action(checker.clocks);
      checker.guards.retire(checker.clocks.host);
    });
  }

  /// Raises a finding that is waiting for a device call, or else that of `action`.
  template <typename Action>
  void check(const Action& action) {
    std::optional<Finding> finding;
    with([&](Checker& checker) {
      collect();
      finding = unraised_.empty() ? remember(action(checker)) : popUnraised();
    });
    raise(finding);
  }

  static void raise(const std::optional<Finding>& finding) {
    if (finding) {
      frontend.raise(*finding);
    }
  }

  // The rest is called with the lock held.

  void collect() {
    if (!checker_) {
      return;
    }
    checker_->guards.rearm();
    for (const Access& copy : checker_->guards.takeRaced()) {
      defer(hostRace(copy, "some line since"));
    }
  }

  std::optional<Finding> remember(std::optional<Finding> finding) {
    if (finding && all_.size() < kMostFindings) {
      all_.push_back(*finding);
    }
    return finding;
  }

  void defer(Finding finding) {
    remember(finding);
    if (unraised_.size() < kMostFindings) {
      unraised_.push_back(std::move(finding));
    }
  }

  std::optional<Finding> popUnraised() {
    if (unraised_.empty()) {
      return std::nullopt;
    }
    Finding finding = std::move(unraised_.front());
    unraised_.pop_front();
    return finding;
  }

  std::mutex mutex_;
  int depth_ = 0;
  std::unique_ptr<Checker> checker_;
  std::deque<Finding> unraised_;
  std::vector<Finding> all_;
};

Sanitizer& instance() {
  static auto& sanitizer = *new Sanitizer();
  return sanitizer;
}

bool resolveFault(const char* address) {
  return instance().onFault(address);
}

/// After the interpreter has shut down, so that every `atexit` function has had its turn.
void failIfFindingsRemain(int status, void* /*unused*/) {
  if (instance().printUnraised() && status == 0) {
    std::fflush(nullptr);
    _exit(1);
  }
}

[[maybe_unused]] const bool followsSetting = hasSanitizer = afterInit([] {
  Sanitizer::handleForks(instance());
  on_exit(failIfFindingsRemain, nullptr);
  if (settings().sanitize) {
    start();
  }
});

} // namespace

void start() {
  instance().start();
}

std::optional<Finding> stop() {
  return instance().stop();
}

std::vector<Finding> takeFindings() {
  return instance().takeFindings();
}

} // namespace openreg::sanitizer

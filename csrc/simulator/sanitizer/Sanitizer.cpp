// Connects the checker to the runtime: locking, delivery of findings, and the process's exit.
#include "simulator/sanitizer/Sanitizer.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/env.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <mutex>

#include "runtime/Device.h"
#include "runtime/handlers/LaunchHandler.h"
#include "runtime/handlers/MemoryObserver.h"
#include "runtime/handlers/StartObserver.h"
#include "runtime/handlers/StreamObserver.h"
#include "simulator/CallSite.h"
#include "simulator/sanitizer/Frontend.h"
#include "simulator/sanitizer/Inspection.h"
#include "simulator/window/Faults.h"

namespace openreg::sanitizer {
namespace {

thread_local Submission submission;

/// A launch whose kernel is to call `inspect`.
struct InspectedLaunch {
  const Task& task;
  const std::string& site;
  std::optional<Finding> finding;
};

thread_local InspectedLaunch* awaitingInspection = nullptr;

bool resolveFault(const char* address);

class Sanitizer final : public LaunchHandler, public StreamObserver, public MemoryObserver {
 public:
  Sanitizer() : LaunchHandler(Tier::Check) {}

  int64_t start(Scope scope) {
    const std::scoped_lock lock(mutex_);
    if (!findings_.hasScopes()) {
      checker_ = std::make_unique<Checker>(findings_);
      memoryObservers.attach(*this);
      streamObservers.attach(*this);
      launchHandlers.attach(*this);
    }
    return findings_.open(std::move(scope));
  }

  Scope stop(int64_t id) {
    const std::scoped_lock lock(mutex_);
    checkPinnedMemory();
    Scope scope = findings_.close(id);
    if (!findings_.hasScopes()) {
      memoryObservers.detach(*this);
      streamObservers.detach(*this);
      launchHandlers.detach(*this);
      checker_.reset();
    }
    return scope;
  }

  void report(const Finding& finding) {
    check([&](Checker& /*checker*/) {
      return findings_.stops(finding) ? std::optional(finding) : std::nullopt;
    });
  }

  std::vector<Finding> takeFindings() {
    const std::scoped_lock lock(mutex_);
    return findings_.takeRecent();
  }

  std::map<std::string, int64_t> takeIgnored() {
    const std::scoped_lock lock(mutex_);
    return findings_.takeIgnored();
  }

  /// Prints what nothing was left to raise, and returns whether there was any.
  bool printSummary() {
    const std::scoped_lock lock(mutex_);
    if (inBadFork()) {
      return false;
    }
    checkPinnedMemory();
    const std::vector<Finding> unreported = findings_.unreported();
    for (const Finding& finding : unreported) {
      std::cerr << "openreg.HazardError: " << finding.message << '\n';
    }
    if (unreported.size() > 1) {
      std::cerr << "openreg: the sanitizer has " << unreported.size() << " distinct findings\n";
    }
    for (const auto& [rule, count] : findings_.takeIgnored()) {
      std::cerr << "openreg: the sanitizer ignored " << count << " by the rule " << rule << '\n';
    }
    return !unreported.empty();
  }

  /// A child has no device, and its copy of the pinned memory is its own, so it drops the guards.
  static void handleForks(Sanitizer& sanitizer) {
    static Sanitizer& self = sanitizer;
    pthread_atfork(
        [] { self.mutex_.lock(); }, [] { self.mutex_.unlock(); },
        [] {
          self.checker_.reset();
          self.mutex_.unlock();
        });
  }

  bool onFault(const char* address) {
    std::optional<Access> raced;
    bool resolved = false;
    with([&](Checker& checker) { resolved = checker.guards.onFault(address, raced); });
    if (raced) {
      Finding finding = hostRace(*raced, callSite());
      with([&](Checker& /*checker*/) { findings_.defer(std::move(finding)); });
    }
    return resolved || liftStaleGuard(address);
  }

  bool inspect(c10::function_ref<void(Inspection&)> body) {
    InspectedLaunch* const inspected = std::exchange(awaitingInspection, nullptr);
    bool hasRun = false;
    if (inspected == nullptr) {
      return false;
    }
    with([&](Checker& checker) {
      Inspection inspection(checker, inspected->task.what, inspected->task.stream, inspected->site);
      hasRun = true;
      try {
        body(inspection);
        inspected->finding = inspection.finish();
      } catch (const Finding& finding) {
        inspection.assumeAllWritten();
        inspected->finding = finding;
      } catch (...) {
        inspection.assumeAllWritten();
        throw;
      }
    });
    return hasRun;
  }

  bool isStrict() override {
    return true;
  }

  void onLaunch(Task& task, Next next) override {
    const Launch& what = task.what;
    const Stream& stream = task.stream;
    const std::string& site = callSite();
    if (task.copy && what.reads.empty()) { // A storage's bytes move to a new allocation.
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is only a key.
      char* const from = const_cast<char*>(static_cast<const char*>(task.copy->from));
      char* const to = static_cast<char*>(task.copy->to);
      const auto size = static_cast<int64_t>(task.copy->size);
      check([&](Checker& checker) { return checker.move(to, from, size, stream, site); });
      next();
      return;
    }
    if (what.isInspected) {
      launchInspected({task, site}, next);
      return;
    }
    if (what.kind == LaunchKind::Fallback) {
      stream.synchronize(); // Poison is written from the host.
    }
    submission = {};
    check([&](Checker& checker) { return checker.begin(what, stream, site, submission); });
    next();
    Submission finished = std::exchange(submission, {});
    if (!finished.work || (what.kind != LaunchKind::Fallback && finished.pinned.empty())) {
      return;
    }
    if (!finished.pinned.empty()) {
      stream.synchronize(); // The driver must be done with the pages before they are protected.
      faultResolver = resolveFault;
      installFaultHandler();
    }
    std::optional<Finding> finding;
    with([&](Checker& checker) { finding = checker.end(what, stream, finished); });
    raise(finding);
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
    const bool isResult = isInHostWork() && submission.work;
    const std::string& site = isResult ? submission.work->callSite : callSite();
    auto* base = static_cast<char*>(pointer);
    if (isResult) {
      submission.results.push_back(base);
    }
    with([&](Checker& checker) {
      checker.shadow.allocate(base, static_cast<int64_t>(size), site, checker.clocks.host);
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
  void launchInspected(InspectedLaunch inspected, Next next) {
    check([](Checker& /*checker*/) { return std::optional<Finding>(); });
    inspected.task.stream.synchronize(); // So that the kernel runs on this thread.
    awaitingInspection = &inspected;
    const auto done = c10::make_scope_exit([] { awaitingInspection = nullptr; });
    next();
    // Unless it was skipped, or another thread's work has got in first.
    inspect([](Inspection& inspection) { inspection.assumeAllWritten(); });
    raise(inspected.finding);
  }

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
      checkPinnedMemory();
      finding = findings_.popDeferred();
      if (!finding) {
        finding = action(checker);
      }
    });
    raise(finding);
  }

  static void raise(const std::optional<Finding>& finding) {
    if (finding) {
      frontend.raise(*finding);
    }
  }

  /// With the lock held.
  void checkPinnedMemory() {
    if (!checker_) {
      return;
    }
    checker_->guards.rearm();
    for (const Access& copy : checker_->guards.takeRaced()) {
      findings_.defer(hostRace(copy, "some line since"));
    }
  }

  std::mutex mutex_;
  Findings findings_;
  std::unique_ptr<Checker> checker_;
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
  if (instance().printSummary() && status == 0) {
    std::fflush(nullptr);
    _exit(1);
  }
}

std::vector<IgnoreRule> rulesFromSetting() {
  return parseIgnoreRules(c10::utils::get_env("OPENREG_SANITIZE_IGNORE").value_or(""));
}

struct Starter final : StartObserver {
  enum class Setting : std::uint8_t { Off, On, Collect };

  void beforeStart() override {
    setting = static_cast<Setting>(
        readChoice("OPENREG_SANITIZE", {"0", "1", "collect"}, "0, 1 or collect"));
    if (setting != Setting::Off) {
      rulesFromSetting();
    }
  }

  void onStart() override {
    Sanitizer::handleForks(instance());
    on_exit(failIfFindingsRemain, nullptr);
    if (setting != Setting::Off) {
      start(setting == Setting::Collect, "");
    }
  }

  Setting setting = Setting::Off;
};

[[maybe_unused]] const bool followsSetting = startObservers.attach(*new Starter());

} // namespace

int64_t start(bool collects, std::string_view ignore) {
  Scope scope{collects, rulesFromSetting()};
  std::ranges::move(parseIgnoreRules(ignore), std::back_inserter(scope.rules));
  return instance().start(std::move(scope));
}

Scope stop(int64_t id) {
  return instance().stop(id);
}

void report(const Finding& finding) {
  instance().report(finding);
}

std::map<std::string, int64_t> takeIgnored() {
  return instance().takeIgnored();
}

std::vector<Finding> takeFindings() {
  return instance().takeFindings();
}

bool inspect(c10::function_ref<void(Inspection&)> body) {
  return instance().inspect(body);
}

} // namespace openreg::sanitizer

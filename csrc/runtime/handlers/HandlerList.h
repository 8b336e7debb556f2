/// Note [Handlers]
///
/// Whatever extends the core is a handler: an object with one of the small interfaces below,
/// attached to that interface's list. Handlers see the program as CUDA would run it, so a wait that
/// only the fallback needs is not reported.
///
///   Interface         Hears of                           Only the simulator implements
///   LaunchHandler     Each kernel, copy and collective   isStrict
///   FallbackHandler   The CPU kernel of a fallback call
///   MemoryObserver    Allocations                        onAllocate, onShare
///   CacheObserver     The memory that the cache holds    onOutOfMemory, onLargeBlock,
///                                                        onReservedChange
///   StreamObserver    Events and waits                   everything
///   CaptureHandler    What a graph capture changes       everything
///   StartObserver     The driver's start                 everything
///
/// The simulator is also the only caller of `setProfileSource` and `offerStaging`, and the only
/// reader of `Launch::isInspected`. A backend for hardware can delete all of that.
#pragma once

#include <c10/macros/Macros.h>
#include <c10/util/ArrayRef.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>
#include <vector>

namespace openreg {

/// A handler is called on the acting thread, with none of the runtime's locks held. It must never
/// be destroyed, because another thread may call it just after it is detached.
///
/// Handlers that have a `tier` are in its order. Otherwise the one attached first comes first.
template <typename Handler>
class HandlerList {
 public:
  // Each returns whether it changed the list. Static initializers may call them.

  bool attach(Handler& handler) {
    return edit([&](Handlers& handlers) {
      if (std::ranges::count(handlers, &handler) > 0) {
        return;
      }
      handlers.push_back(&handler);
      if constexpr (requires { handler.tier; }) {
        std::ranges::stable_sort(handlers, {}, &Handler::tier);
      }
    });
  }

  bool detach(Handler& handler) {
    return edit([&](Handlers& handlers) { std::erase(handlers, &handler); });
  }

  /// While the list is empty, this one branch is all that its caller pays.
  bool any() const {
    return C10_UNLIKELY(current_.load(std::memory_order_relaxed) != nullptr);
  }

  /// Stays valid, and as it is, for the rest of the process. Equal lists have one address.
  c10::ArrayRef<Handler*> all() const {
    const Handlers* const handlers = current_.load(std::memory_order_acquire);
    return handlers == nullptr ? c10::ArrayRef<Handler*>() : c10::ArrayRef<Handler*>(*handlers);
  }

  /// Calls `method` of each handler.
  template <typename... Parameters, typename... Arguments>
  void notify(void (Handler::*method)(Parameters...), const Arguments&... arguments) const {
    if (any()) {
      for (Handler* handler : all()) {
        (handler->*method)(arguments...);
      }
    }
  }

  /// Calls `method` of each handler until one answers with neither zero nor false.
  template <typename Answer, typename... Parameters, typename... Arguments>
  Answer ask(Answer (Handler::*method)(Parameters...), const Arguments&... arguments) const {
    for (Handler* handler : all()) {
      if (const Answer answer = (handler->*method)(arguments...)) {
        return answer;
      }
    }
    return Answer();
  }

  /// Empties the list without its lock, which a forked child may have inherited held.
  void abandon() {
    current_ = nullptr;
  }

 private:
  using Handlers = std::vector<Handler*>;

  /// Readers take no lock, so no version of the list is ever changed or freed.
  template <typename Edit>
  bool edit(const Edit& change) {
    const std::scoped_lock lock(mutex_);
    if (versions_ == nullptr) {
      versions_ = new std::set<Handlers>();
    }
    Handlers handlers = all().vec();
    change(handlers);
    const Handlers* const next = handlers.empty() ? nullptr : &*versions_->insert(handlers).first;
    return current_.exchange(next) != next;
  }

  std::atomic<const Handlers*> current_{nullptr};
  std::mutex mutex_;
  std::set<Handlers>* versions_ = nullptr;
};

} // namespace openreg

#include "runtime/Handler.h"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "runtime/Device.h"

namespace openreg {

std::atomic<bool> detail::hasHandlers{false};

namespace {

using HandlerStack = std::vector<Handler*>;

constinit const HandlerStack kNoHandlers;
std::atomic<const HandlerStack*> currentHandlers{&kNoHandlers};

/// Readers take no lock, so no stack is ever changed or freed. Equal ones are kept once.
template <typename Edit>
bool editHandlers(Edit edit) {
  static std::mutex mutex;
  static auto& known = *new std::set<HandlerStack>();
  const std::scoped_lock lock(mutex);
  HandlerStack stack = handlers();
  edit(stack);
  const bool changed = stack != handlers();
  detail::hasHandlers = !stack.empty() && stack.front()->tier != Handler::Tier::Service;
  currentHandlers = &*known.insert(std::move(stack)).first;
  return changed;
}

/// A forked child may have inherited a handler's lock held, and has no device to watch.
[[maybe_unused]] const int detachesInChild = pthread_atfork(nullptr, nullptr, [] {
  if (isInitialized() || inBadFork()) {
    detail::hasHandlers = false;
    currentHandlers = &kNoHandlers;
  }
});

} // namespace

bool attach(Handler& handler) {
  return editHandlers([&](HandlerStack& stack) {
    if (std::ranges::count(stack, &handler) == 0) {
      stack.insert(std::ranges::upper_bound(stack, handler.tier, {}, &Handler::tier), &handler);
    }
  });
}

bool detach(Handler& handler) {
  return editHandlers([&](HandlerStack& stack) { std::erase(stack, &handler); });
}

const std::vector<Handler*>& handlers() {
  return *currentHandlers.load(std::memory_order_acquire);
}

} // namespace openreg

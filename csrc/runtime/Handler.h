/// Note [Handlers]
///
/// Whatever extends the runtime is a handler on one stack, so that the runtime knows none of them.
/// Each kernel, copy, collective and fallback goes down the stack, and a handler may watch it, keep
/// it for later or skip it. Handlers also hear of events, waits and allocations, as CUDA would run
/// the program: a wait that only the fallback needs is not reported.
#pragma once

#include <ATen/core/Generator.h>
#include <c10/util/ArrayRef.h>
#include <c10/util/FunctionRef.h>

#include <atomic>
#include <variant>
#include <vector>

#include "runtime/Stream.h"

namespace openreg {

struct Task;
struct MemoryEvent;
struct HostCall;
class Staging;

/// Called on the acting thread, with none of the runtime's locks held. Only `onLaunch`, `execute`,
/// `intercept`, `onStart` and those whose names say "before" or "wait" may throw, to refuse a call.
class Handler {
 public:
  /// Only an order, from the top down. Within a tier, the handler attached first comes first.
  enum class Tier : std::uint8_t {
    Record, ///< Keeps work for later, so the tiers below see it when it runs.
    Check, ///< May refuse it.
    Watch,
    User, ///< May do it differently, or not at all, as the program has asked.
    Device, ///< The same, as part of the device.
    Service, ///< Costs a launch nothing: but for the last section, it is called only with others.
  };
  using Next = c10::function_ref<void()>;
  using Subject = std::variant<Stream, orEvent_t, c10::DeviceIndex>;

  explicit Handler(Tier tier) : tier(tier) {}
  Handler(const Handler&) = delete;
  Handler& operator=(const Handler&) = delete;
  virtual ~Handler() = default;

  /// `next()` passes the task down, and at the bottom submits it. Not calling it skips the task.
  virtual void onLaunch(Task& /*task*/, Next next) {
    next();
  }

  // Returning true keeps the call from the handlers below, and from the driver.
  virtual bool onEventRecord(orEvent_t /*event*/, const Stream& /*stream*/) {
    return false;
  }
  virtual bool onEventWait(orEvent_t /*event*/, const Stream& /*waiter*/) {
    return false;
  }
  virtual bool onStreamWait(const Stream& /*source*/, const Stream& /*waiter*/) {
    return false;
  }
  virtual void onEventDestroy(orEvent_t /*event*/) {}
  /// Not zero if the stream's work is being recorded instead of run.
  virtual uint64_t captureId(const Stream& /*stream*/) {
    return 0;
  }
  /// Whether the user wants mistakes reported that a GPU would let pass.
  virtual bool isStrict() {
    return false;
  }

  /// Before `op`, which the host does at once, and which depends on how far `subject` has got.
  virtual void beforeHostCall(std::string_view /*op*/, const Subject& /*subject*/) {}
  /// Before the host waits for a device.
  virtual void beforeSync(std::string_view /*op*/) {}
  /// Before a call that does not wait, but that CUDA's capture modes restrict as if it did.
  virtual void beforeUnsafeCall(std::string_view /*op*/) {}
  /// The program reads a generator's state, or sets it unless a handler returns true.
  virtual void onGetState(const at::Generator& /*engine*/, c10::TensorImpl&, const Stream&) {}
  virtual bool onSetState(const at::Generator& /*engine*/, const c10::TensorImpl&, const Stream&) {
    return false;
  }
  // The host has learnt, by waiting or by asking, that work is complete.
  virtual void onEventComplete(orEvent_t /*event*/) {}
  virtual void onStreamComplete(const Stream& /*stream*/) {}
  virtual void onDeviceComplete(c10::DeviceIndex /*device*/) {}

  virtual void beforeAllocate(size_t /*size*/, c10::DeviceIndex /*device*/) {}
  virtual void onAllocate(void* /*pointer*/, size_t /*size*/, c10::DeviceIndex /*device*/) {}
  /// Before device or pinned memory is released. Its reuse will wait for the `recorded` streams.
  virtual void onFree(void* /*pointer*/, c10::ArrayRef<Stream> /*recorded*/) {}
  /// From now on another process may read and write this allocation, unseen.
  virtual void onShare(void* /*pointer*/) {}
  /// The one call made under a lock, the allocator's. It must use neither device memory nor Python.
  virtual void onMemoryEvent(const MemoryEvent& /*event*/) {}

  // What services hear too.

  /// Around the driver's start. The first is for reading settings, and is repeated after a failure.
  /// Neither may use a device.
  virtual void beforeStart() {}
  virtual void onStart() {}
  /// Before the cache is emptied, and before an allocation fails. Returns whether it freed memory.
  virtual bool reclaim() {
    return false;
  }
  /// A block of a large pool, scratch space included, has been `taken` or given back.
  virtual void onLargeBlock(const char* /*pointer*/, size_t /*size*/, bool /*taken*/) {}
  /// A cache has taken `size` more bytes from the driver, or given them back if it is negative.
  virtual void onReservedChange(ptrdiff_t /*size*/) {}
  /// A better way than copying for the fallback to reach device memory.
  virtual const Staging* staging() {
    return nullptr;
  }
  /// How many of the `count` devices the program must not see. Asked until the driver starts.
  virtual int hiddenDevices(int /*count*/) {
    return 0;
  }
  /// What messages call the device, if not by its own name.
  virtual const char* alias() {
    return nullptr;
  }
  /// An `at::CPUGeneratorImpl` for a new generator to draw from. The caller owns its reference.
  virtual c10::GeneratorImpl* newEngine() {
    return nullptr;
  }
  /// Whether a product, a random operator, "lstm" or a dtype's "promotion" must take no shortcut.
  virtual bool claims(std::string_view /*op*/) {
    return false;
  }
  /// Around a fallback call's `execute`, from the bottom handler up. May change its stack.
  virtual void intercept(const HostCall& /*call*/, Next next) {
    next();
  }
  /// Returns true if it has computed a fallback call, in the CPU kernel's place.
  virtual bool execute(const HostCall& /*call*/) {
    return false;
  }

  const Tier tier;
};

/// `handler` must never be destroyed: another thread may call it just after it is detached. Each
/// returns whether it changed the stack. Static initializers may call them.
bool attach(Handler& handler);
bool detach(Handler& handler);

/// From the top down. Stays valid, and as it is, for the rest of the process.
const std::vector<Handler*>& handlers();

namespace detail {
extern std::atomic<bool> hasHandlers;
} // namespace detail

/// Whether any but services are attached. If not, this one branch is all that a launch pays.
inline bool hasHandlers() {
  return C10_UNLIKELY(detail::hasHandlers.load(std::memory_order_relaxed));
}

/// Calls `method` of each handler until one gives an answer other than zero, and returns that.
template <typename Result, typename... Parameters, typename... Args>
Result notifyAll(Result (Handler::*method)(Parameters...), const Args&... args) {
  for (Handler* handler : handlers()) {
    if constexpr (std::is_void_v<Result>) {
      (handler->*method)(args...);
    } else if (const Result answer = (handler->*method)(args...)) {
      return answer;
    }
  }
  return Result();
}

/// The same, for what services need not hear.
template <typename Result, typename... Parameters, typename... Args>
Result notify(Result (Handler::*method)(Parameters...), const Args&... args) {
  return hasHandlers() ? notifyAll(method, args...) : Result();
}

} // namespace openreg

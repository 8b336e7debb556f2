/// Note [The launch point]
///
/// Every kernel, copy and fallback call passes through here with its operator, its stream and
/// the tensors it reads and writes. Tools watch that one place: see Note [Observers].
#pragma once

#include <c10/util/ArrayRef.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

#include "runtime/Observer.h"
#include "runtime/Stream.h"

namespace at {
class TensorBase;
} // namespace at

namespace openreg {

enum class LaunchKind : std::uint8_t { Kernel, Copy, Fallback };

/// Borrows everything, so build it in the call that takes it. A tensor that is updated is in both
/// lists, and one whose values do not matter is in neither.
struct Launch {
  std::string_view op;
  c10::ArrayRef<const at::TensorBase*> reads;
  c10::ArrayRef<const at::TensorBase*> writes;
  LaunchKind kind = LaunchKind::Kernel;
};

/// Work that the calling thread does itself, such as a CPU kernel. It is complete before the
/// thread submits anything else, and the copies and waits inside it are not reported.
class HostWork {
 public:
  /// Waits until it is this work's turn in `stream`.
  HostWork(const Launch& what, const Stream& stream);
  HostWork(const HostWork&) = delete;
  HostWork& operator=(const HostWork&) = delete;
  ~HostWork();

  /// On this thread.
  static bool isRunning();
};

/// Whether this is one of the threads on which autograd runs backward.
bool isAutogradThread();

namespace detail {

struct Kernel {
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;
  virtual void run() = 0;
  int threads = 0; ///< The launching thread's intra-op thread count.
};

void submit(const Stream& stream, std::unique_ptr<Kernel> kernel, unsigned flags);

} // namespace detail

/// For work that reaches the stream some other way, such as a copy by the driver.
inline void announce(const Launch& what, const Stream& stream) {
  if (isObserved() && !HostWork::isRunning()) {
    notify(&Observer::onLaunch, what, stream);
  }
}

/// Follows `announce` for a fallback, and for a copy to or from the host.
inline void announceSubmitted(const Launch& what, const Stream& stream) {
  if (isObserved() && !HostWork::isRunning()) {
    notify(&Observer::onSubmitted, what, stream);
  }
}

/// Runs `body()` in stream order: here and now if the stream is idle, else later on its worker.
///
/// So `body` captures plain values and window pointers, never references or tensors. The
/// allocator keeps the memory valid by stream order alone, as it does on a GPU. An exception from
/// `body` is thrown by the stream's next synchronization; check arguments before launching.
template <typename Body>
void launch(
    const Launch& what, const Stream& stream, Body&& body, unsigned flags = orLaunchDefault) {
  struct Closure final : detail::Kernel {
    explicit Closure(Body&& body) : body(std::forward<Body>(body)) {}
    void run() override {
      body();
    }
    std::decay_t<Body> body;
  };
  announce(what, stream);
  detail::submit(stream, std::make_unique<Closure>(std::forward<Body>(body)), flags);
}

} // namespace openreg

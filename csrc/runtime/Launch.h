/// Note [The launch point]
///
/// Every kernel, copy and fallback call passes through here with its operator, its stream and
/// the tensors it reads and writes. Tools observe that one place, and cost a branch when off.
#pragma once

#include <c10/util/ArrayRef.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

#include "runtime/Stream.h"

namespace at {
class TensorBase;
} // namespace at

namespace openreg {

enum class LaunchKind : std::uint8_t { Kernel, Copy, Fallback };

/// Borrows everything, so build it in the call that takes it.
struct Launch {
  std::string_view op;
  c10::ArrayRef<const at::TensorBase*> reads;
  c10::ArrayRef<const at::TensorBase*> writes;
  LaunchKind kind = LaunchKind::Kernel;
};

/// Called on the launching thread, before the work is submitted. May throw to refuse it.
using LaunchObserver = void (*)(const Launch& what, const Stream& stream);

namespace detail {

inline std::atomic<LaunchObserver> observer{nullptr};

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

/// Null switches observation off.
inline void setLaunchObserver(LaunchObserver observer) {
  detail::observer = observer;
}

/// For work that reaches the stream some other way, such as a copy by the driver.
inline void announce(const Launch& what, const Stream& stream) {
  if (const LaunchObserver observer = detail::observer.load(std::memory_order_relaxed)) {
    observer(what, stream);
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

/// For work that the calling thread does itself, such as a CPU kernel: waits until it is that
/// work's turn in `stream`. The caller finishes the work before it submits anything else.
void beginHostWork(const Launch& what, const Stream& stream);

} // namespace openreg

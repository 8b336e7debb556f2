/// Note [The launch point]
///
/// Every kernel, copy and fallback call passes through here with its operator, its stream and
/// the tensors it reads and writes. Tools watch that one place: see Note [Observers].
#pragma once

#include <c10/util/ArrayRef.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "runtime/Handler.h"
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
  /// Those of `reads` and `writes` of which only some unknown part matters, for work that no
  /// schema describes.
  c10::ArrayRef<const at::TensorBase*> partial;
};

/// Tells observers of work that this thread gives to `stream` during the scope, in some other way
/// than by `launch`, such as a copy by the driver. Throws if the stream is capturing a graph.
class LaunchScope {
 public:
  LaunchScope(const Launch& what, const Stream& stream) {
    if (isObserved()) {
      begin(what, stream);
    }
  }
  LaunchScope(const LaunchScope&) = delete;
  LaunchScope& operator=(const LaunchScope&) = delete;
  ~LaunchScope() {
    if (C10_UNLIKELY(stream_ || hidesOperators_)) {
      end();
    }
  }

  /// Keeps the operators that the work calls out of torch's profiler, which has its caller.
  void hideOperators();

 private:
  void begin(const Launch& what, const Stream& stream);
  void end();

  std::optional<Stream> stream_;
  bool hidesOperators_ = false;
};

/// Work that the calling thread does itself, such as a CPU kernel. It is complete before the
/// thread submits anything else, and the copies and waits inside it are not reported.
///
/// A graph cannot repeat it, so it throws during capture. `launchOnHost` does not.
class HostWork {
 public:
  /// Waits until it is this work's turn in `stream`.
  HostWork(const Launch& what, const Stream& stream);
  HostWork(const HostWork&) = delete;
  HostWork& operator=(const HostWork&) = delete;
  ~HostWork();

  /// On this thread.
  static bool isRunning();

 private:
  LaunchScope scope_;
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

template <typename Body>
std::unique_ptr<Kernel> makeKernel(Body&& body) {
  struct Closure final : Kernel {
    explicit Closure(Body&& body) : body(std::forward<Body>(body)) {}
    void run() override {
      body();
    }
    std::decay_t<Body> body;
  };
  return std::make_unique<Closure>(std::forward<Body>(body));
}

void submit(
    const Launch& what, const Stream& stream, std::unique_ptr<Kernel> kernel, unsigned flags);
void runOnHost(const Launch& what, const Stream& stream, std::unique_ptr<Kernel> kernel);

} // namespace detail

/// Whether work given to `stream` is being recorded in a graph instead of run.
bool isCapturing(const Stream& stream);

/// Throws, and spoils the capture, if it is. For `op`, which a graph cannot repeat.
void checkNotCapturing(std::string_view op, const Stream& stream);

/// A `LaunchScope` for work that takes no time.
inline void announce(const Launch& what, const Stream& stream) {
  const LaunchScope scope(what, stream);
}

/// Follows the launch of a fallback, and of a copy to or from the host.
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
///
/// A graph keeps `body` and runs it at each replay, so it must not use up what it has captured.
/// A kernel that waits for the host (`orLaunchDeferred`) cannot be part of a graph.
template <typename Body>
void launch(
    const Launch& what, const Stream& stream, Body&& body, unsigned flags = orLaunchDefault) {
  detail::submit(what, stream, detail::makeKernel(std::forward<Body>(body)), flags);
}

/// Runs `body()` as `HostWork`, now, unless a graph keeps it to run at each replay. So `body`
/// captures what it would for `launch`, and may be destroyed on any thread.
template <typename Body>
void launchOnHost(const Launch& what, const Stream& stream, Body&& body) {
  detail::runOnHost(what, stream, detail::makeKernel(std::forward<Body>(body)));
}

} // namespace openreg

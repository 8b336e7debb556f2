/// Note [The launch point]
///
/// Every kernel, copy, collective and fallback call passes through here with its operator, its
/// stream and the tensors that it reads and writes. See Note [Handlers] for who is told.
#pragma once

#include <c10/util/FunctionRef.h>

#include <memory>
#include <optional>
#include <string_view>

#include "runtime/Stream.h"
#include "runtime/handlers/LaunchHandler.h"

namespace at {
class TensorBase;
} // namespace at

namespace c10 {
class OperatorHandle;
struct IValue;
} // namespace c10

namespace openreg {

enum class LaunchKind : std::uint8_t { Kernel, Copy, Fallback, Collective };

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
  bool isInspected = false; ///< Its kernel reports the bytes that it touches, as it runs.
};

/// Owns what it needs, so it can run later, and again.
struct Kernel {
  virtual ~Kernel() = default;
  virtual void run() = 0;
  int threads = 0; ///< The launching thread's intra-op thread count.
};

struct Memcpy {
  void* to;
  const void* from;
  size_t size;
};

/// A launch on its way through the launch handlers. It has a `kernel`, a `copy`, or, like a
/// fallback, neither. After a fallback has run, its `reads` are gone.
struct Task {
  Launch what;
  Stream stream;
  std::unique_ptr<Kernel> kernel; ///< A handler may replace it, or take it and skip the task.
  std::optional<Memcpy> copy;
  bool onHost = false; ///< The launching thread runs it, once the stream is idle.
  bool isDeferred = false; ///< It waits for the host or another process, on the stream's worker.
  /// Of a fallback. A handler that skips it replaces the arguments on `stack` with the results.
  const c10::OperatorHandle* op = nullptr;
  std::vector<c10::IValue>* stack = nullptr;
};

/// Sends a task that has a kernel or a copy through the handlers, and then to its stream.
void submit(Task task);

/// Gives a task's kernel straight to its stream, as `submit` does once the handlers have seen it.
void enqueue(Task& task);

/// Like `submit`, for one that has neither: `work()` runs on this thread, when the stream is idle.
void submitHostWork(Task& task, c10::function_ref<void()> work);

/// Whether this thread is doing such work, whose own copies and waits are not reported.
bool isInHostWork();

/// Whether this is one of the threads on which autograd runs backward.
bool isAutogradThread();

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

/// Runs `body()` in stream order: here and now if the stream is idle, else later on its worker.
///
/// So `body` captures plain values and pointers from `toWindow`, never references or tensors. The
/// allocator keeps the memory valid by stream order alone, as it does on a GPU. An exception from
/// `body` is thrown by the stream's next synchronization; check arguments before launching.
/// A handler may keep `body` and run it many times, so it must not use up what it has captured.
template <typename Body>
void launch(const Launch& what, const Stream& stream, Body&& body) {
  submit({what, stream, makeKernel(std::forward<Body>(body))});
}

} // namespace openreg

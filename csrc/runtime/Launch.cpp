#include "runtime/Launch.h"

#include <ATen/Parallel.h>
#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/thread_name.h>

#include "runtime/Error.h"

namespace openreg {
namespace {

thread_local int hostWorkDepth = 0;

/// OpenMP keeps its thread count per thread, and torch's default for new ones is whatever was set
/// last, which a DataLoader's pinning thread makes 1. Backward runs on the caller's thread for the
/// CPU but on one of autograd's for a device, and has to use the same count to be as fast and to
/// sum in the same order. So it follows the program's latest launch.
int followThreadCount() {
  static std::atomic<int> wanted{0};
  const int count = at::get_num_threads();
  const int latest = wanted.load(std::memory_order_relaxed);
  if (count == latest) {
    return count;
  }
  if (latest != 0 && isAutogradThread()) {
    at::set_num_threads(latest);
    return latest;
  }
  return wanted = count;
}

void runKernel(void* args) noexcept {
  const std::unique_ptr<Kernel> kernel(static_cast<Kernel*>(args));
  try {
    if (kernel->threads != at::get_num_threads()) {
      at::set_num_threads(kernel->threads);
    }
    kernel->run();
  } catch (const c10::Error& error) {
    orTrap(error.what_without_backtrace());
  } catch (const std::exception& error) {
    orTrap(error.what());
  }
}

void passDown(Task& task, c10::ArrayRef<LaunchHandler*> rest, c10::function_ref<void()> bottom) {
  if (!rest.empty()) {
    rest.front()->onLaunch(task, [&] { passDown(task, rest.slice(1), bottom); });
    return;
  }
  // torch's profiler has the task's own operator, and must not see those that the work calls.
  const at::RecordFunctionGuard hidden(!at::hasCallbacks() && at::isRecordFunctionEnabled());
  bottom();
}

} // namespace

/// PORT(copy): that kernel and all others start here. A device binary takes `orLaunchFunction`.
void enqueue(Task& task) {
  task.kernel->threads = followThreadCount();
  Kernel* const owned = task.kernel.release(); // By `runKernel`, unless the launch fails.
  const orError_t result = orLaunchKernel(
      task.stream.handle(), runKernel, owned, task.isDeferred ? orLaunchDeferred : orLaunchDefault);
  if (result != orSuccess) {
    task.kernel.reset(owned);
    throwDriverError(result);
  }
}

void submit(Task task) {
  const auto bottom = [&] {
    if (task.copy) {
      check(orMemcpyAsync(task.copy->to, task.copy->from, task.copy->size, task.stream.handle()));
    } else {
      enqueue(task);
    }
  };
  if (task.onHost) {
    submitHostWork(task, [&] { task.kernel->run(); });
  } else if (launchHandlers.any() && !isInHostWork()) {
    passDown(task, launchHandlers.all(), bottom);
  } else {
    bottom();
  }
}

void submitHostWork(Task& task, c10::function_ref<void()> work) {
  task.onHost = true;
  const auto bottom = [&] {
    followThreadCount();
    task.stream.synchronize();
    ++hostWorkDepth;
    const auto leave = c10::make_scope_exit([] { --hostWorkDepth; });
    work();
    if (task.what.kind == LaunchKind::Fallback) {
      task.what.reads = {};
    }
  };
  if (launchHandlers.any() && !isInHostWork()) {
    passDown(task, launchHandlers.all(), bottom);
  } else if (at::hasThreadLocalCallbacks()) { // A profiler of the host alone attaches no handler.
    passDown(task, {}, bottom);
  } else {
    bottom();
  }
}

bool isInHostWork() {
  return hostWorkDepth != 0;
}

bool isAutogradThread() {
  thread_local const bool named = c10::getThreadName().starts_with("pt_autograd");
  return named;
}

} // namespace openreg

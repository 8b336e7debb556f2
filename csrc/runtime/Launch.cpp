#include "runtime/Launch.h"

#include <ATen/Parallel.h>
#include <ATen/record_function.h>
#include <c10/util/thread_name.h>

#include "runtime/Capture.h"
#include "runtime/Error.h"

namespace openreg {
namespace {

thread_local int hostWorkDepth = 0;

/// OpenMP keeps its thread count per thread, so `torch.set_num_threads` misses threads that
/// already exist. Backward runs on the caller's thread for the CPU but on one of autograd's for a
/// device, and has to use the same count to be as fast and to sum in the same order.
int followThreadCount() {
  static std::atomic<int> wanted{0};
  const int count = at::get_num_threads();
  if (count == wanted.load(std::memory_order_relaxed)) {
    return count;
  }
  if (isAutogradThread()) {
    at::init_num_threads();
  }
  return wanted = at::get_num_threads();
}

void runKernel(void* args) noexcept {
  const std::unique_ptr<detail::Kernel> kernel(static_cast<detail::Kernel*>(args));
  try {
    if (kernel->threads != at::get_num_threads()) {
      at::init_num_threads();
    }
    kernel->run();
  } catch (const c10::Error& error) {
    orTrap(error.what_without_backtrace());
  } catch (const std::exception& error) {
    orTrap(error.what());
  }
}

} // namespace

bool isAutogradThread() {
  thread_local const bool named = c10::getThreadName().starts_with("pt_autograd");
  return named;
}

bool isCapturing(const Stream& stream) {
  Capturer* const active = capturer();
  return active != nullptr && active->captureId(stream) != 0;
}

void checkNotCapturing(std::string_view op, const Stream& stream) {
  if (Capturer* const active = capturer()) {
    active->checkNotCapturing(op, stream);
  }
}

void LaunchScope::begin(const Launch& what, const Stream& stream) {
  checkNotCapturing(what.op, stream);
  if (!HostWork::isRunning()) {
    notify(&Observer::onLaunch, what, stream);
    hideOperators();
    stream_ = stream;
    notify(&Observer::onLaunchBegin, what, stream);
  }
}

void LaunchScope::hideOperators() {
  if (!hidesOperators_ && at::hasCallbacks() && at::isRecordFunctionEnabled()) {
    hidesOperators_ = true;
    at::enableRecordFunction(false);
  }
}

void LaunchScope::end() {
  if (stream_) {
    notify(&Observer::onLaunchEnd, *stream_);
  }
  if (hidesOperators_) {
    at::enableRecordFunction(true);
  }
}

void detail::submit(
    const Launch& what, const Stream& stream, std::unique_ptr<Kernel> kernel, unsigned flags) {
  if (Capturer* const active = isObserved() ? capturer() : nullptr;
      active != nullptr && flags == orLaunchDefault && active->captureId(stream) != 0) {
    active->record(what, stream, std::move(kernel), /*onHost=*/false);
    return;
  }
  const LaunchScope scope(what, stream);
  kernel->threads = followThreadCount();
  Kernel* const owned = kernel.release(); // By `runKernel`, unless the launch fails.
  const orError_t result = orLaunchKernel(stream.handle(), runKernel, owned, flags);
  if (result != orSuccess) {
    kernel.reset(owned);
    throwDriverError(result);
  }
}

void detail::runOnHost(const Launch& what, const Stream& stream, std::unique_ptr<Kernel> kernel) {
  if (Capturer* const active = capturer(); active != nullptr && active->captureId(stream) != 0) {
    active->record(what, stream, std::move(kernel), /*onHost=*/true);
    return;
  }
  const HostWork work(what, stream);
  kernel->run();
}

HostWork::HostWork(const Launch& what, const Stream& stream) : scope_(what, stream) {
  if (at::hasThreadLocalCallbacks()) { // A profiler of the host alone attaches no observer.
    scope_.hideOperators();
  }
  followThreadCount();
  stream.synchronize();
  ++hostWorkDepth;
}

HostWork::~HostWork() {
  --hostWorkDepth;
}

bool HostWork::isRunning() {
  return hostWorkDepth != 0;
}

} // namespace openreg

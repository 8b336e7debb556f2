#include "aten/fallback/Executor.h"

#include <array>

#include "simulator/window/Redirect.h" // SIMULATOR ONLY

namespace openreg {
namespace {

std::array<std::atomic<Executor>, 2> executors;

/// The dispatcher would report the operator as missing from the CPU, which nobody asked for.
void checkHasCpuKernel(const c10::OperatorHandle& op) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      op.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU), op.operator_name(),
      op.hasKernelForDispatchKey(c10::DispatchKey::CUDA)
          ? " has only a CUDA kernel, which needs a real GPU. "
          : " has no openreg kernel. ",
      "openreg can run it once it has a kernel for the CPU.");
}

} // namespace

void executeInline(const HostCall& call) {
  if (call.keys.highestPriorityTypeId() == c10::DispatchKey::CPU) {
    checkHasCpuKernel(call.op);
  }
  // SIMULATOR ONLY BEGIN
  // Another library's kernel may cache what it allocates, which must not be device memory.
  const RedirectGuard redirect(call.plan.isAten ? call.resultStream : nullptr);
  // SIMULATOR ONLY END
  call.op.redispatchBoxed(call.keys, &call.stack);
}

Executor exchangeExecutor(ExecutorOwner owner, Executor executor) {
  return executors[static_cast<size_t>(owner)].exchange(executor);
}

Executor currentExecutor() {
  for (const std::atomic<Executor>& slot : executors) {
    if (const Executor executor = slot.load(std::memory_order_acquire)) {
      return executor;
    }
  }
  return executeInline;
}

} // namespace openreg

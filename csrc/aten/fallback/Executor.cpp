#include "aten/fallback/Executor.h"

#include "runtime/Handler.h"

namespace openreg {
namespace {

void interceptThenExecute(c10::ArrayRef<Handler*> rest, const HostCall& call) {
  if (!rest.empty()) {
    rest.back()->intercept(
        call, [&] { interceptThenExecute(rest.slice(0, rest.size() - 1), call); });
  } else if (!notifyAll(&Handler::execute, call)) {
    executeInline(call);
  }
}

} // namespace

void executeInline(const HostCall& call) {
  using c10::DispatchKey;
  const bool isDense = call.keys.highestPriorityTypeId() == DispatchKey::CPU;
  // The dispatcher would report the operator as missing from the CPU, which nobody asked for.
  TORCH_CHECK_NOT_IMPLEMENTED(
      !isDense || call.op.hasComputedKernelForDispatchKey(DispatchKey::CPU),
      call.op.operator_name(),
      call.op.hasKernelForDispatchKey(DispatchKey::CUDA)
          ? " has only a CUDA kernel, which needs a real GPU. "
          : " has no openreg kernel. ",
      "openreg can run it once it has a kernel for the CPU.");
  if (!isDense || !call.plan.hostKernel || !call.plan.hostKernel(call.op, call.stack)) {
    call.op.redispatchBoxed(call.keys, &call.stack);
  }
}

void execute(const HostCall& call) {
  interceptThenExecute(handlers(), call);
}

} // namespace openreg

/// Note [Executors]
///
/// The fallback stages a call on CPU tensors, and an executor computes it. The default one calls
/// the CPU's kernel on this thread. A handler may compute it elsewhere, such as in a process.
#pragma once

#include "aten/fallback/FallbackPlan.h"
#include "runtime/Stream.h"

namespace openreg {

struct HostCall {
  const FallbackPlan& plan;
  const c10::OperatorHandle& op;
  c10::DispatchKeySet keys; ///< They select the CPU's kernel.
  c10::Stack& stack; ///< Ends with the arguments, which the results replace.
  /// If set, results may be allocated on the device, for this stream, which saves copying them.
  const Stream* resultStream;
};

/// Has finished with the arguments' memory when it returns or throws.
using Executor = void (*)(const HostCall& call);

void executeInline(const HostCall& call);

/// Offers the call to the handlers first.
void execute(const HostCall& call);

} // namespace openreg

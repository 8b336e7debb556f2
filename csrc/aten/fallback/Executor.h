/// Note [Executors]
///
/// The fallback stages a call on CPU tensors, and an executor computes it. The default one calls
/// the CPU's kernel on this thread. Another may send it elsewhere, such as to a process.
#pragma once

#include <cstdint>

#include "aten/fallback/FallbackPlan.h"
#include "runtime/Stream.h"

namespace openreg {

struct HostCall {
  const FallbackPlan& plan;
  const c10::OperatorHandle& op;
  c10::DispatchKeySet keys; ///< They select the CPU's kernel.
  c10::Stack& stack; ///< Ends with the arguments, which the results replace.
  c10::DeviceIndex device;
  /// If set, results may be allocated on the device, for this stream, which saves copying them.
  const Stream* resultStream;
};

/// Has finished with the arguments' memory when it returns or throws.
using Executor = void (*)(const HostCall& call);

void executeInline(const HostCall& call);

/// A user's executor takes precedence over the device's.
enum class ExecutorOwner : std::uint8_t { User, Device };

/// Null removes it. Returns the one that was set.
Executor exchangeExecutor(ExecutorOwner owner, Executor executor);

Executor currentExecutor();

} // namespace openreg

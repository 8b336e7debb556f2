/// Note [The fallback]
///
/// An operator with no native kernel runs its CPU kernel:
///
///  1. check the devices and wait for the current stream;
///  2. give each device tensor a CPU stand-in (StandIns.h), over the same bytes or over a copy
///     of them (Staging.h);
///  3. pass the call down a chain that ends in the CPU kernel (Chain.h);
///  4. move the results, and any change to a written argument, to the device.
#pragma once

#include <ATen/core/boxing/impl/boxing.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/FunctionRef.h>

#include <array>
#include <map>

#include "runtime/Settings.h"

namespace openreg {

/// A boxed kernel for any operator.
void fallback(const c10::OperatorHandle& op, c10::Stack* stack);

/// Runs `Op`, one of `at::_ops`, through the fallback.
template <typename Op, typename... Arguments>
decltype(auto) callFallback(Arguments&&... arguments) {
  static const c10::OperatorHandle op =
      c10::Dispatcher::singleton().findSchemaOrThrow(Op::name, Op::overload_name);
  return c10::impl::BoxedKernelWrapper<typename Op::schema>::call(
      c10::BoxedKernel::makeFromFunction<&fallback>(), op, c10::DispatchKeySet(),
      std::forward<Arguments>(arguments)...);
}

struct HostCall;
using ExecutorRef = c10::function_ref<void(const HostCall&)>;

/// The fallback's steps around a kernel that is not the CPU's. It does not count as falling back.
void runOnHost(const c10::OperatorHandle& op, c10::Stack& stack, ExecutorRef executor);

/// Registers `fallback` wherever core would otherwise decompose an operator that the CPU runs as
/// one kernel. Call it once, after every native kernel has been registered.
void registerFallbacks();

/// Overrides `OPENREG_FALLBACK`, and returns the mode that was in force.
FallbackMode exchangeFallbackMode(FallbackMode mode);

/// Starts adding up the time and the bytes of `fallbackCosts`.
void measureFallbacks();

/// For each operator: its calls, their nanoseconds, and the bytes that copying would move.
std::map<std::string, std::array<int64_t, 3>> fallbackCosts();

} // namespace openreg

/// A fallback call's arguments as the CPU's kernel takes them.
#pragma once

#include <ATen/core/Generator.h>
#include <c10/util/FunctionRef.h>

#include "aten/fallback/Fallback.h"
#include "aten/fallback/FallbackPlan.h"

namespace openreg::graph {

/// `arguments` with `standIn` applied to their device tensors, the CPU for the device, and the
/// result of `engine` for each generator.
c10::Stack translate(
    const FallbackPlan& plan,
    c10::ArrayRef<c10::IValue> arguments,
    c10::function_ref<at::Tensor(const at::Tensor&)> standIn,
    c10::function_ref<c10::IValue(const c10::IValue&)> engine);

/// Replaces the arguments, which are all of `stack`, with the results of the CPU's kernel.
void callKernel(
    ExecutorRef executor,
    const FallbackPlan& plan,
    const c10::OperatorHandle& op,
    c10::Stack& stack);

} // namespace openreg::graph

/// Note [Rules]
///
/// Where a GPU treats an operator differently from the CPU, `rules.yaml` has a row that says so.
/// Its devices, refusals and waits hold for a native kernel as for the fallback. The other fields
/// describe the CPU's kernel. `tools/codegen/rules.py` turns it into the tables behind this.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <span>

#include "aten/rules/DeviceCheck.h"

namespace openreg {

/// What the expressions of a rule are given.
struct RuleCall {
  c10::ArrayRef<c10::IValue> arguments;
  c10::ArrayRef<c10::IValue> results; ///< Empty until the kernel has run.
  std::string_view op;
};

using Condition = bool (*)(const RuleCall& call);

/// What the table says of one overload, apart from its devices. `rules.yaml` explains the fields.
struct Rule {
  std::string_view op;
  void (*refuse)(const RuleCall& call) = nullptr; ///< Throws if the call is refused.
  Condition sync = nullptr; ///< Null if the host never waits.
  bool hostResults = false;
  bool updatesStatistics = false;
};

// `op` is spelled as in `aten::add.Tensor`.

Rule ruleFor(std::string_view op);
DeviceRule deviceRule(std::string_view op, std::string_view argument);

/// Adds what the operator's tags tell.
Rule ruleFor(const c10::OperatorHandle& op);

/// Puts the refusals in front of the operators' kernels, native or fallback. Call it once, after
/// those have been registered.
void enforceRefusals();

/// Kernels that are removed again when this is destroyed. As with any registration, other threads
/// must not be calling operators then, or when they are added.
using Registrations = std::vector<c10::RegistrationHandleRAII>;

/// Inspects a call's arguments before its kernel runs. May change them, or throw.
using Prologue = std::function<void(std::span<c10::IValue> arguments)>;

/// Registers `prologue` at `key`, to be followed by `next`, or else by the keys after `key`.
c10::RegistrationHandleRAII addPrologue(
    const c10::OperatorHandle& op,
    c10::DispatchKey key,
    Prologue prologue,
    std::optional<c10::SafeKernelFunction> next);

/// Makes `kernel` the operator's kernel for `key`, in place of any other, while the result lives.
c10::RegistrationHandleRAII overrideKernel(
    const c10::OperatorName& op, c10::DispatchKey key, c10::KernelFunction kernel);

c10::OperatorHandle findOperator(std::string_view op);

} // namespace openreg

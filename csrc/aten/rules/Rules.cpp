#include "aten/rules/Rules.h"

#include <algorithm>

#include "aten/rules/Vocabulary.h"
#include "runtime/QuietWarnings.h"

namespace openreg {
namespace rules {
namespace {

struct DeviceRow {
  std::string_view op;
  std::string_view argument;
  DeviceRule rule;
};

#include "generated/Rules.inc" // kRules and kDeviceRows.

} // namespace
} // namespace rules

namespace {

struct PrologueKernel final : c10::OperatorKernel {
  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    prologue(std::span(*stack).last(op.schema().arguments().size()));
    if (next) {
      next->callBoxed(op, keys, stack);
    } else {
      op.redispatchBoxed(keys & later, stack);
    }
  }

  Prologue prologue;
  std::optional<c10::SafeKernelFunction> next;
  c10::DispatchKeySet later;
};

} // namespace

Rule ruleFor(std::string_view op) {
  const auto* const row = std::ranges::find(rules::kRules, op, &Rule::op);
  return row == rules::kRules.end() ? Rule() : *row;
}

Rule ruleFor(const c10::OperatorHandle& op) {
  Rule rule = ruleFor(c10::toString(op.operator_name()));
  const bool dependsOnData =
      op.hasTag(at::Tag::dynamic_output_shape) || op.hasTag(at::Tag::data_dependent_output);
  if (rule.sync == nullptr && dependsOnData) {
    rule.sync = [](const RuleCall& /*call*/) { return true; };
  }
  return rule;
}

DeviceRule deviceRule(std::string_view op, std::string_view argument) {
  for (const rules::DeviceRow& row : rules::kDeviceRows) {
    if (row.op == op && row.argument == argument) {
      return row.rule;
    }
  }
  return DeviceRule::Same;
}

void enforceRefusals() {
  static auto& registrations = *new Registrations();
  for (const Rule& rule : rules::kRules) {
    if (rule.refuse == nullptr) {
      continue;
    }
    constexpr auto kKey = c10::DispatchKey::PrivateUse1;
    const c10::OperatorHandle op = findOperator(rule.op);
    const auto check = [&rule](std::span<c10::IValue> arguments) {
      rule.refuse({.arguments = c10::ArrayRef(arguments.data(), arguments.size())});
    };
    registrations.push_back(addPrologue(op, kKey, check, op.getComputedKernelForDispatchKey(kKey)));
  }
}

c10::RegistrationHandleRAII addPrologue(
    const c10::OperatorHandle& op,
    c10::DispatchKey key,
    Prologue prologue,
    std::optional<c10::SafeKernelFunction> next) {
  auto kernel = std::make_unique<PrologueKernel>();
  kernel->prologue = std::move(prologue);
  if (next) {
    kernel->next.emplace(std::move(*next));
  } else {
    kernel->later = c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, key);
  }
  return overrideKernel(
      op.operator_name(), key, c10::KernelFunction::makeFromBoxedFunctor(std::move(kernel)));
}

c10::RegistrationHandleRAII overrideKernel(
    const c10::OperatorName& op, c10::DispatchKey key, c10::KernelFunction kernel) {
  const QuietWarnings quiet; // Overriding a kernel is the purpose here.
  return c10::Dispatcher::singleton().registerImpl(
      op, key, std::move(kernel), std::nullopt, nullptr, "openreg's rules");
}

c10::OperatorHandle findOperator(std::string_view op) {
  const size_t dot = op.find('.');
  const std::string name(op.substr(0, dot));
  const std::string overload(dot == std::string_view::npos ? "" : op.substr(dot + 1));
  return c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), overload.c_str());
}

} // namespace openreg

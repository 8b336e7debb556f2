#include "aten/rules/Rules.h"

#include <algorithm>

#include "aten/fallback/Arguments.h"
#include "runtime/QuietWarnings.h"

namespace openreg {
namespace {

struct DeviceRow {
  std::string_view op;
  std::string_view argument;
  DeviceRule rule;
};

struct Refusal {
  std::string_view op;
  Level level;
  DtypeSet dtypes;
  std::string_view unless;
  std::string_view note;

  void operator()(std::span<c10::IValue> arguments) const {
    auto dtype = c10::ScalarType::Undefined;
    for (const c10::IValue& value : arguments) {
      forEachTensor(value, [&](const at::Tensor& tensor) {
        dtype = dtype == c10::ScalarType::Undefined ? tensor.scalar_type() : dtype;
      });
    }
    const auto isExempt = [&](const c10::IValue& value) {
      return value.isString() && value.toStringRef() == unless;
    };
    TORCH_CHECK_NOT_IMPLEMENTED(
        !dtypes[static_cast<size_t>(dtype)] || std::ranges::any_of(arguments, isExempt), '"',
        op.substr(op.rfind(':') + 1), level == Level::Cuda ? "_cuda" : "_openreg",
        "\" not implemented for '", dtype, "'.", note);
  }
};

template <typename... Dtypes>
constexpr DtypeSet setOf(Dtypes... dtypes) {
  return ((1ULL << static_cast<int>(dtypes)) | ... | 0ULL);
}

#include "generated/Rules.inc" // kRules, kDeviceRows, kFacts and kRefusals.

/// A row stands for every overload, and for the in-place form.
std::string_view rootName(const c10::OperatorName& op) {
  const std::string_view name = op.name;
  return name.substr(0, name.size() - (name.ends_with('_') ? 1 : 0));
}

struct PrologueKernel final : c10::OperatorKernel {
  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    prologue(std::span(*stack).last(op.schema().arguments().size()));
    next ? next->callBoxed(op, keys, stack) : op.redispatchBoxed(keys & later, stack);
  }

  Prologue prologue;
  std::optional<c10::SafeKernelFunction> next;
  c10::DispatchKeySet later;
};

} // namespace

Rule ruleFor(const c10::OperatorHandle& op) {
  const auto* const row = std::ranges::find(kRules, rootName(op.operator_name()), &Rule::op);
  Rule rule = row == kRules.end() ? Rule() : *row;
  rule.facts = std::ranges::equal_range(kFacts, rootName(op.operator_name()), {}, &Fact::op);
  if (rule.sync == SyncRule::Never &&
      (op.hasTag(at::Tag::dynamic_output_shape) || op.hasTag(at::Tag::data_dependent_output))) {
    rule.sync = SyncRule::Always;
  }
  return rule;
}

std::string_view Rule::fact(std::string_view field) const {
  const auto found = std::ranges::find(facts, field, &Fact::field);
  return found == facts.end() ? "" : found->text;
}

DeviceRule deviceRule(std::string_view op, std::string_view argument) {
  const auto* const row = std::ranges::find_if(kDeviceRows, [&](const DeviceRow& each) {
    return each.op == op && each.argument == argument;
  });
  return row == kDeviceRows.end() ? DeviceRule::Same : row->rule;
}

Registrations enforce(Level level, std::string_view note) {
  Registrations registrations;
  if (std::ranges::count(kRefusals, level, &Refusal::level) == 0) {
    return registrations; // Listing the operators would slow every start.
  }
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    for (Refusal refusal : kRefusals) {
      refusal.note = note;
      const bool applies = refusal.level == level && refusal.op == rootName(name);
      const auto op = applies ? dispatcher.findSchema(name) : std::nullopt;
      // A device kernel would cost a composite its derivative. Its parts are refused instead.
      if (op && !op->hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd)) {
        constexpr auto kKey = c10::DispatchKey::PrivateUse1;
        registrations.push_back(
            addPrologue(*op, kKey, refusal, op->getComputedKernelForDispatchKey(kKey)));
      }
    }
  }
  return registrations;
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
  QuietWarnings quiet; // Overriding a kernel is the purpose here.
  return c10::Dispatcher::singleton().registerImpl(
      op.operator_name(), key, c10::KernelFunction::makeFromBoxedFunctor(std::move(kernel)),
      std::nullopt, nullptr, "openreg's rules");
}

} // namespace openreg

#include "aten/fallback/FallbackPlan.h"

#include <c10/util/flat_hash_map.h>

#include <deque>
#include <map>
#include <mutex>

#include "aten/fallback/Fallback.h"
#include "runtime/Device.h"

namespace openreg {
namespace {

using Kind = FallbackPlan::Kind;

std::optional<Kind> kindOf(const c10::TypePtr& type) {
  switch (type->kind()) {
    case c10::TypeKind::TensorType:
      return Kind::Tensors;
    case c10::TypeKind::GeneratorType:
      return Kind::Generator;
    case c10::TypeKind::DeviceObjType:
      return Kind::Device;
    case c10::TypeKind::StorageType:
      return Kind::Storage;
    case c10::TypeKind::OptionalType:
    case c10::TypeKind::ListType:
      return kindOf(type->containedType(0));
    default:
      return std::nullopt;
  }
}

bool isWritten(const c10::Argument& argument, const Rule& rule) {
  if (const c10::AliasInfo* alias = argument.alias_info()) {
    return alias->isWrite() ||
        (!alias->containedTypes().empty() && alias->containedTypes().front().isWrite());
  }
  return rule.updatesStatistics && argument.name().starts_with("running_");
}

void fill(FallbackPlan& plan, const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  plan.op = c10::toString(op.operator_name());
  plan.argumentCount = schema.arguments().size();
  plan.isAten = plan.op.starts_with("aten::");
  plan.isFactory = op.hasKernelForDispatchKey(c10::DispatchKey::BackendSelect);
  plan.rule = ruleFor(op);
  for (size_t position = 0; position < plan.argumentCount; ++position) {
    const c10::Argument& argument = schema.arguments()[position];
    if (argument.name() == "beta" &&
        (plan.op.starts_with("aten::add") || plan.op.starts_with("aten::baddbmm"))) {
      plan.arguments.front().factor = position; // That is `self`.
    }
    if (const auto kind = kindOf(argument.type())) {
      const bool written = isWritten(argument, plan.rule);
      plan.arguments.push_back(
          {.position = position,
           .name = argument.name(),
           .kind = *kind,
           .rule = deviceRule(plan.op, argument.name()),
           // Other written arguments are outputs or workspaces.
           .read = !written || (position == 0 && !argument.is_out()),
           .written = written});
    }
  }
}

struct Plans {
  std::mutex mutex;
  std::deque<FallbackPlan> all;
  ska::flat_hash_map<c10::OperatorHandle, FallbackPlan*> byOperator;
};

Plans& plans() {
  static auto& instance = *new Plans();
  return instance;
}

/// An operator defined later may get the handle of one that was removed.
struct ForgetRemoved final : c10::OpRegistrationListener {
  void onOperatorRegistered(const c10::OperatorHandle& /*op*/) override {}

  void onOperatorDeregistered(const c10::OperatorHandle& op) override {
    if (isInitialized()) {
      const std::scoped_lock lock(plans().mutex);
      plans().byOperator.erase(op);
    }
  }
};

const auto listening =
    c10::Dispatcher::singleton().addRegistrationListener(std::make_unique<ForgetRemoved>());

} // namespace

FallbackPlan& planFor(const c10::OperatorHandle& op) {
  const std::scoped_lock lock(plans().mutex);
  FallbackPlan*& plan = plans().byOperator[op];
  if (plan == nullptr) {
    plan = &plans().all.emplace_back();
    fill(*plan, op);
  }
  return *plan;
}

std::map<std::string, std::array<int64_t, 3>> fallbackCosts() {
  const std::scoped_lock lock(plans().mutex);
  std::map<std::string, std::array<int64_t, 3>> costs;
  for (const FallbackPlan& plan : plans().all) {
    if (plan.calls > 0) {
      auto& [calls, nanoseconds, bytes] = costs[plan.op];
      calls += plan.calls;
      nanoseconds += plan.nanoseconds;
      bytes += plan.bytes;
    }
  }
  return costs;
}

} // namespace openreg

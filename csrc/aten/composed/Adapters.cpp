#include "aten/composed/Adapters.h"

#include <algorithm>
#include <array>

namespace openreg::adapters {
namespace {

struct Adaptation {
  std::string_view op;
  DtypeSet takes;
  void (*adapter)(const HostCall& call, Next next) = nullptr;
};

#include "generated/Adapters.inc" // kAdaptations.

struct Adapting final : FallbackHandler {
  Adapting() : FallbackHandler(Tier::Dtypes) {}

  FallbackStep stepFor(const c10::OperatorHandle& op) override {
    const std::string name = c10::toString(op.operator_name());
    const auto* const row = std::ranges::find(kAdaptations, name, &Adaptation::op);
    if (row == kAdaptations.end()) {
      return nullptr;
    }
    if (row->adapter == nullptr) {
      return [row](const HostCall& call, Next next) { widen(call, next, row->takes); };
    }
    return [row](const HostCall& call, Next next) {
      row->adapter(call, [&] { widen(call, next, row->takes); });
    };
  }
};

const bool adaptersAreAttached = fallbackHandlers.attach(*new Adapting());

} // namespace
} // namespace openreg::adapters

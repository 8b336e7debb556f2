#include "simulator/cards/Samplers.h"

#include <ATen/ceil_div.h>

#include <unordered_map>

#include "simulator/cards/Card.h"

namespace openreg::cards {
namespace {

std::unordered_map<std::string, c10::KernelFunction>& samplers() {
  static auto& all = *new std::unordered_map<std::string, c10::KernelFunction>();
  return all;
}

} // namespace

int64_t threadsFor(int64_t elements) {
  constexpr int64_t kBlock = 256;
  const Card& card = *chosen();
  const int64_t resident = card.multiprocessors * (card.threadsPerMultiprocessor / kBlock);
  return kBlock * std::min(at::ceil_div(elements, kBlock), resident);
}

bool addSamplers(std::initializer_list<std::pair<const char*, c10::KernelFunction>> kernels) {
  samplers().insert(kernels.begin(), kernels.end());
  return true;
}

bool sample(const HostCall& call) {
  for (c10::IValue& value : std::span(call.stack).last(call.plan.argumentCount)) {
    auto* const engine = value.isGenerator()
        ? dynamic_cast<Engine*>(value.toGenerator().unsafeGetGeneratorImpl())
        : nullptr;
    if (engine == nullptr) {
      continue;
    }
    const auto found = samplers().find(c10::toString(call.op.operator_name()));
    if (found != samplers().end()) {
      found->second.callBoxed(call.op, call.keys, &call.stack);
      return true;
    }
    value = at::detail::createCPUGenerator(engine->reserve(4).of(0, 0)[0]);
  }
  return false;
}

} // namespace openreg::cards

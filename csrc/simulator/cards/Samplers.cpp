#include "simulator/cards/Samplers.h"

#include <ATen/ceil_div.h>

#include <unordered_map>

#include "aten/fallback/FallbackPlan.h"
#include "simulator/cards/Card.h"

namespace openreg::cards {
namespace {

std::unordered_map<std::string, c10::KernelFunction>& samplers() {
  static auto& all = *new std::unordered_map<std::string, c10::KernelFunction>();
  return all;
}

/// How far CUDA's kernel moves the generator. These draw until a value is accepted, so here their
/// values are the CPU's, but later operators get the card's numbers.
uint64_t offsetTakenBy(std::string_view op) {
  if (op == "aten::_standard_gamma" || op == "aten::_sample_dirichlet") {
    return 12;
  }
  if (op == "aten::poisson") {
    return 20;
  }
  return op == "aten::binomial" ? 44 : 4;
}

struct Sampling final : FallbackHandler {
  Sampling() : FallbackHandler(Tier::Numbers) {}

  FallbackStep stepFor(const c10::OperatorHandle& op) override {
    const std::vector<FallbackPlan::Argument>& arguments = planFor(op).arguments;
    const auto argument =
        std::ranges::find(arguments, FallbackPlan::Kind::Generator, &FallbackPlan::Argument::kind);
    if (argument == arguments.end()) {
      return nullptr;
    }
    const auto found = samplers().find(c10::toString(op.operator_name()));
    const c10::KernelFunction* const sampler = found != samplers().end() ? &found->second : nullptr;
    const uint64_t offset = offsetTakenBy(op.schema().name());
    return [position = argument->position, sampler, offset](const HostCall& call, Next next) {
      c10::IValue& generator = call.arguments()[position];
      auto* const engine = generator.isGenerator()
          ? dynamic_cast<Engine*>(generator.toGenerator().unsafeGetGeneratorImpl())
          : nullptr;
      if (engine != nullptr && sampler != nullptr && call.keys.has(c10::DispatchKey::Dense) &&
          !call.keys.has(c10::DispatchKey::SparseCsr)) {
        sampler->callBoxed(call.op, call.keys, &call.stack);
        return;
      }
      if (engine != nullptr) {
        generator = at::detail::createCPUGenerator(engine->reserve(offset).of(0, 0)[0]);
      }
      next();
    };
  }
};

} // namespace

int64_t threadsFor(int64_t elements) {
  constexpr int64_t kBlock = 256;
  const Card& card = cardOrDefault();
  const int64_t resident = card.multiProcessorCount * (card.maxThreadsPerMultiProcessor / kBlock);
  return kBlock * std::min(at::ceil_div(elements, kBlock), resident);
}

bool addSamplers(std::initializer_list<std::pair<const char*, c10::KernelFunction>> kernels) {
  samplers().insert(kernels.begin(), kernels.end());
  return true;
}

void useSamplers() {
  fallbackHandlers.attach(*new Sampling());
}

} // namespace openreg::cards

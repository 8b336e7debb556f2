// The kernel that applies an operator's rule. See Note [CUDA's rules].
#include <mutex>

#include "aten/fallback/Arguments.h"
#include "aten/fallback/Fallback.h"
#include "runtime/Device.h"
#include "runtime/Profile.h"
#include "runtime/handlers/StartObserver.h"
#include "simulator/cuda_rules/CudaRules.h"

namespace openreg::rules {
namespace {

/// The device of the first tensor that is on one.
std::optional<c10::DeviceIndex> deviceAmong(c10::ArrayRef<c10::IValue> values) {
  std::optional<c10::DeviceIndex> device;
  for (const c10::IValue& value : values) {
    forEachTensor(value, [&](const at::Tensor& tensor) {
      if (!device && tensor.is_privateuseone()) {
        device = tensor.device().index();
      }
    });
  }
  return device;
}

void takeTemporaries(const CudaRule& rule, const RuleCall& call) {
  std::optional<c10::DeviceIndex> device = deviceAmong(call.results);
  if (!device) {
    device = deviceAmong(call.arguments);
  }
  if (device) {
    const DeviceGuard guard(*device);
    rule.takeTemporaries(call);
  }
}

class RuleKernel final : public c10::OperatorKernel {
 public:
  RuleKernel(const CudaRule& rule, const c10::OperatorHandle& op, c10::DispatchKey key)
      : rule_(rule),
        argumentCount_(op.schema().arguments().size()),
        resultCount_(op.schema().returns().size()),
        own_(op.getComputedKernelForDispatchKey(key)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    lazyInit();
    const bool isCuda = profile().level >= Level::Cuda;
    const bool hasCard = profile().card != nullptr;
    RuleCall call{.arguments = torch::jit::last(*stack, argumentCount_), .op = rule_.op};
    if (hasCard && rule_.refuseOnCard != nullptr) {
      rule_.refuseOnCard(call);
    }
    if (isCuda && rule_.refuse != nullptr) {
      rule_.refuse(call);
    }

    const bool laysOut = isCuda && rule_.layOut != nullptr;
    const bool takesTemporaries = hasCard && rule_.takeTemporaries != nullptr;
    c10::SmallVector<c10::IValue, 8> arguments; // The kernel takes them off the stack.
    if (laysOut || takesTemporaries) {
      arguments.assign(call.arguments.begin(), call.arguments.end());
    }
    if (hasCard && rule_.usesTf32 != nullptr && rule_.usesTf32(call)) {
      fallback(op, stack); // Its chain rounds the factors, which a native kernel would not.
    } else if (isCuda && rule_.kernel != nullptr) {
      rule_.kernel(op, *stack, [&] { own_.callBoxed(op, keys, stack); });
    } else {
      own_.callBoxed(op, keys, stack);
    }

    call.arguments = arguments;
    call.results = torch::jit::last(*stack, resultCount_);
    if (laysOut) {
      rule_.layOut(call);
    }
    if (takesTemporaries) { // After the kernel, since CUDA allocates the results first.
      takeTemporaries(rule_, call);
    }
  }

 private:
  const CudaRule& rule_;
  size_t argumentCount_;
  size_t resultCount_;
  c10::SafeKernelFunction own_;
};

/// A place in the dispatcher at which a rule applies.
struct RuleSite {
  /// Where a kernel was registered tells one from another.
  std::string originOfKernel() const {
    return findOperator(rule->op).getComputedKernelForDispatchKey(key).debug();
  }

  const CudaRule* rule;
  c10::DispatchKey key;
  std::string ownOrigin;
};

const std::vector<RuleSite>& ruleSites() {
  static const auto& sites = *[] {
    auto all = std::make_unique<std::vector<RuleSite>>();
    const auto add = [&](c10::ArrayRef<CudaRule> rules, c10::DispatchKey key) {
      for (const CudaRule& rule : rules) {
        RuleSite& site = all->emplace_back(RuleSite{&rule, key, ""});
        site.ownOrigin = site.originOfKernel();
      }
    };
    add(denseCudaRules(), c10::DispatchKey::PrivateUse1);
    add(sparseCudaRules(), c10::DispatchKey::SparsePrivateUse1);
    add(sparseCudaRules(), c10::DispatchKey::SparseCsrPrivateUse1);
    return all.release();
  }();
  return sites;
}

/// The lowest level at which any part of a rule holds.
Level levelOf(const CudaRule& rule) {
  const bool needsNoCard =
      rule.refuse != nullptr || rule.kernel != nullptr || rule.layOut != nullptr;
  return needsNoCard ? Level::Cuda : Level::Card;
}

Registrations registerRuleKernels(Level level) {
  Registrations registrations;
  for (const RuleSite& site : ruleSites()) {
    if (levelOf(*site.rule) == level && site.originOfKernel() == site.ownOrigin) {
      const c10::OperatorHandle op = findOperator(site.rule->op);
      auto kernel = c10::KernelFunction::makeFromBoxedFunctor(
          std::make_unique<RuleKernel>(*site.rule, op, site.key));
      registrations.push_back(overrideKernel(op.operator_name(), site.key, std::move(kernel)));
    }
  }
  return registrations;
}

struct RulesOfCard final : StartObserver {
  void onStart() override {
    if (profile().card != nullptr) {
      enforced = enforceCudaRules();
      onlyOnCard = registerRuleKernels(Level::Card);
    }
  }

  std::shared_ptr<const Registrations> enforced;
  Registrations onlyOnCard; ///< Without a card, their operators are spared a kernel in front.
};

const bool rulesOfCardAreAttached = startObservers.attach(*new RulesOfCard());

} // namespace

void noteOwnKernels() {
  ruleSites();
}

std::shared_ptr<const Registrations> enforceCudaRules() {
  static std::mutex mutex;
  static auto& live = *new std::weak_ptr<const Registrations>();
  const std::scoped_lock lock(mutex);
  std::shared_ptr<const Registrations> registrations = live.lock();
  if (registrations == nullptr) {
    live = registrations = std::make_shared<const Registrations>(registerRuleKernels(Level::Cuda));
  }
  return registrations;
}

} // namespace openreg::rules

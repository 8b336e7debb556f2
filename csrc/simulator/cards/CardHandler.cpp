// Connects the chosen card to the runtime.
#include <ATen/core/dispatch/Dispatcher.h>

#include <cstring>

#include "runtime/Error.h"
#include "runtime/Handler.h"
#include "simulator/cards/Card.h"
#include "simulator/cards/Samplers.h"
#include "simulator/cards/Tf32.h"
#include "simulator/cards/Workspaces.h"

namespace openreg::cards {
namespace {

constexpr int kFirstWithTf32 = 80;

void refuseNewerOperators(const Card& card) {
  static auto& refusals = *new Registrations();
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findSchema(name);
    const std::string fact(op ? ruleFor(*op).fact("capability") : "");
    const int least = fact.empty() ? 0 : std::stoi(fact);
    if (card.capability >= least) {
      continue;
    }
    const std::string message = c10::str(
        name.name, " is only supported on CUDA devices with compute capability >= ", least / 10,
        '.', least % 10, ", and the ", card.name, " has ", card.capability / 10, '.',
        card.capability % 10, '.');
    const auto refuse = [message](auto /*arguments*/) { C10_THROW_ERROR(Error, message); };
    refusals.push_back(addPrologue(*op, c10::DispatchKey::PrivateUse1, refuse, std::nullopt));
  }
}

class CardHandler final : public Handler {
 public:
  CardHandler() : Handler(Tier::Service) {}

  c10::GeneratorImpl* newEngine() override {
    return c10::make_intrusive<Engine>().release();
  }

  void beforeStart() override {
    card_ = chosen();
    if (card_ == nullptr) {
      check(orSimulateCard(nullptr));
      return;
    }
    orDeviceProp properties{
        .totalMemory = card_->memory,
        .major = card_->capability / 10,
        .minor = card_->capability % 10,
        .multiProcessorCount = card_->multiprocessors};
    card_->name.copy(properties.name, sizeof(properties.name) - 1);
    check(orSimulateCard(&properties));
  }

  void onStart() override {
    fixChoice(card_);
    if (card_ != nullptr) {
      fuseDropout();
      refuseNewerOperators(*card_);
      takeTemporaries(*card_);
    }
  }

  bool claims(std::string_view op) override {
    return card_ != nullptr && (!op.ends_with("mm") || (hasTf32() && productsUseTf32()));
  }

  void intercept(const HostCall& call, Next next) override {
    if (card_ == nullptr || !(sample(call) || (hasTf32() && computeInTf32(call, next)))) {
      next();
    }
  }

 private:
  bool hasTf32() const {
    return card_->capability >= kFirstWithTf32;
  }

  const Card* card_ = nullptr;
};

const bool cardHandlerIsAttached = attach(*new CardHandler());

} // namespace
} // namespace openreg::cards

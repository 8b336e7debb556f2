#include "simulator/cards/ProfileSource.h"

#include <c10/util/env.h>

#include "runtime/Device.h"
#include "runtime/Error.h"
#include "runtime/handlers/StartObserver.h"
#include "simulator/cards/Card.h"
#include "simulator/cards/Samplers.h"

namespace openreg::cards {
namespace {

std::atomic<int (*)()> countHiddenInCudaMode{nullptr}; ///< Null outside the mode.

/// Empty if it is unset or blank.
std::string cardSetting() {
  const std::string name = c10::utils::get_env("OPENREG_GPU").value_or("");
  return name.find_first_not_of(" \t\r\n") == std::string::npos ? "" : name;
}

const Card* chosenCard() {
  if (isInitialized()) {
    return profile().card;
  }
  const std::string name = cardSetting();
  if (name.empty()) {
    return nullptr;
  }
  const auto [card, matches] = nearestTo(name);
  return matches ? &card : nullptr;
}

DeviceProfile describeDevice() {
  DeviceProfile device;
  device.card = chosenCard();
  device.generator = device.card != nullptr ? GeneratorKind::Philox : GeneratorKind::Cpu;
  device.newEngine = []() -> c10::GeneratorImpl* {
    return c10::make_intrusive<Engine>().release();
  };
  if (const auto countHidden = countHiddenInCudaMode.load()) {
    device.level = device.card != nullptr ? Level::Card : Level::Cuda;
    device.allocator = AllocatorPolicy::Cuda;
    device.hiddenDevices = countHidden();
    device.name = "CUDA";
    device.deviceNoun = "GPU";
  }
  return device;
}

struct CardStarter final : StartObserver {
  void beforeStart() override {
    checkChoice();
    const Card* const card = profile().card;
    if (card == nullptr) {
      check(orSimulateCard(nullptr));
      return;
    }
    orDeviceProp properties{
        .totalMemory = card->totalMemory,
        .major = card->capability.major,
        .minor = card->capability.minor,
        .multiProcessorCount = static_cast<int>(card->multiProcessorCount)};
    card->name.copy(properties.name, sizeof(properties.name) - 1);
    check(orSimulateCard(&properties));
  }

  void onStart() override {
    if (profile().generator == GeneratorKind::Philox) {
      useSamplers();
      fuseDropout();
    }
  }
};

const bool profileHasSource = setProfileSource(describeDevice);
const bool cardStarterIsAttached = startObservers.attach(*new CardStarter());

} // namespace

void checkChoice() {
  const std::string name = isInitialized() ? "" : cardSetting();
  if (!name.empty()) {
    const auto [card, matches] = nearestTo(name);
    TORCH_CHECK(
        matches, "OPENREG_GPU: there is no card called '", name, "'. The nearest is '", card.key,
        "'. `openreg gpus` lists them all.");
  }
}

void enterCudaLevel(int (*countHidden)()) {
  countHiddenInCudaMode = countHidden;
  if (isInitialized()) {
    fixProfile();
  }
}

void leaveCudaLevel() {
  enterCudaLevel(nullptr);
}

} // namespace openreg::cards

#include "simulator/cards/Card.h"

#include <torch/csrc/jit/frontend/edit_distance.h>

#include <array>
#include <cctype>

namespace openreg::cards {
namespace {

#include "generated/Cards.inc" // kDefaultCard, kFeatures and makeCards().

/// "NVIDIA GeForce RTX 4090" and "rtx-4090" both give "4090".
std::string modelOf(std::string_view name) {
  std::string model;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0 || letter > 127) {
      model += static_cast<char>(std::tolower(letter));
    }
  }
  for (const std::string_view brand : {"nvidia", "geforce", "tesla", "rtx"}) {
    if (model.starts_with(brand)) {
      model.erase(0, brand.size());
    }
  }
  return model;
}

size_t distanceTo(const Card& card, const std::string& model) {
  const auto distance = [&](const std::string& name) {
    return torch::jit::ComputeEditDistance(model.c_str(), modelOf(name).c_str(), 0);
  };
  size_t least = std::min(distance(card.key), distance(card.name));
  for (const std::string& alias : card.aliases) {
    least = std::min(least, distance(alias));
  }
  return least;
}

} // namespace

const std::vector<Card>& all() {
  static const auto& cards = *new std::vector(makeCards());
  return cards;
}

const std::vector<FeatureFacts>& allFeatures() {
  static const auto& features = *new std::vector(kFeatures.begin(), kFeatures.end());
  return features;
}

const Card& cardOrDefault(const DeviceProfile& device) {
  return device.card != nullptr ? *device.card : all()[kDefaultCard];
}

std::pair<const Card&, bool> nearestTo(std::string_view name) {
  const std::string model = modelOf(name);
  const Card& nearest = *std::ranges::min_element(
      all(), {}, [&](const Card& card) { return distanceTo(card, model); });
  return {nearest, distanceTo(nearest, model) == 0};
}

} // namespace openreg::cards

#include "simulator/cards/Card.h"

#include <c10/util/Exception.h>
#include <c10/util/env.h>
#include <torch/csrc/jit/frontend/edit_distance.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <deque>

namespace openreg::cards {
namespace {

std::deque<Card>& knownCards() {
  static auto& cards = *new std::deque<Card>();
  return cards;
}

std::atomic<bool> choiceIsFixed{false};
const Card* fixedChoice = nullptr;

/// "NVIDIA GeForce RTX 4090" and "rtx-4090" both give "4090".
std::string modelOf(std::string_view name) {
  std::string model;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0 || letter > 127) {
      model += static_cast<char>(std::tolower(letter));
    }
  }
  for (const std::string_view brand : {"nvidia", "geforce", "tesla", "rtx"}) {
    model.erase(0, model.starts_with(brand) ? brand.size() : 0);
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

void define(Card card) {
  knownCards().push_back(std::move(card));
}

const Card* chosen() {
  if (choiceIsFixed.load(std::memory_order_acquire)) {
    return fixedChoice;
  }
  const std::string name = c10::utils::get_env("OPENREG_GPU").value_or("");
  if (name.find_first_not_of(" \t\r\n") == std::string::npos || knownCards().empty()) {
    return nullptr;
  }
  const std::string model = modelOf(name);
  const Card& nearest = *std::ranges::min_element(
      knownCards(), {}, [&](const Card& card) { return distanceTo(card, model); });
  TORCH_CHECK(
      distanceTo(nearest, model) == 0, "OPENREG_GPU: there is no card called '", name,
      "'. The nearest is '", nearest.key, "'. `openreg gpus` lists them all.");
  return &nearest;
}

void fixChoice(const Card* card) {
  fixedChoice = card;
  choiceIsFixed.store(true, std::memory_order_release);
}

} // namespace openreg::cards

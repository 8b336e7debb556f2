/// Note [Cards]
///
/// The NVIDIA cards that the devices can pose as. The build generates them, and the enumeration
/// `Feature`, from `cards.json`. Code asks whether a card has a feature, and never compares its
/// capability with a number.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "generated/Features.h"
#include "runtime/Profile.h"

namespace openreg {

struct Capability {
  int major;
  int minor;
};

/// The figures have the names and the units of `torch.cuda.get_device_properties`.
struct Card {
  std::string key;
  std::string name;
  std::vector<std::string> aliases;
  Capability capability{};
  std::vector<Feature> features;
  size_t totalMemory = 0;
  int64_t multiProcessorCount = 0;
  int64_t maxThreadsPerMultiProcessor = 0;
  int64_t l2CacheSize = 0;
  int64_t sharedMemoryPerMultiprocessor = 0;
  int64_t sharedMemoryPerBlockOptin = 0;
  int64_t clockRate = 0;
  int64_t memoryClockRate = 0;
  int64_t memoryBusWidth = 0;

  bool has(Feature feature) const {
    return std::ranges::count(features, feature) > 0;
  }
};

namespace cards {

struct FeatureFacts {
  std::string_view name;
  Capability oldest;
};

const std::vector<Card>& all();

/// Indexed by `Feature`.
const std::vector<FeatureFacts>& allFeatures();

/// The profile's card. Without one, CUDA mode has the capability and limits of the default card.
const Card& cardOrDefault(const DeviceProfile& device = profile());

/// The card that is closest to `name`, however it is spelt, and whether it is a match.
std::pair<const Card&, bool> nearestTo(std::string_view name);

} // namespace cards
} // namespace openreg

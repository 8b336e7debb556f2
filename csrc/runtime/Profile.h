/// Note [The device profile]
///
/// One object says which GPU the device is. Code whose behaviour depends on that reads a field of
/// `profile()`. Without the simulator it always has its default values.
#pragma once

#include <atomic>
#include <cstdint>

namespace c10 {
struct GeneratorImpl;
} // namespace c10

namespace openreg {

/// The figures and the features of an NVIDIA card. The simulator defines it.
struct Card;

/// How like a GPU the device is. A level adds to the one before.
enum class Level : std::uint8_t {
  Device, ///< The rules of any accelerator.
  Cuda, ///< Also CUDA's name and rules.
  Card, ///< Also those of a named card.
};

/// What the caching allocator does when a segment of the usual size does not fit.
enum class AllocatorPolicy : std::uint8_t {
  Shrink, ///< Tries smaller segments, so that a device of a few MiB is usable.
  Cuda, ///< Gives up, as CUDA's does, unless the whole device is smaller than such a segment.
};

enum class GeneratorKind : std::uint8_t { Cpu, Philox };

struct DeviceProfile {
  Level level = Level::Device;
  /// The card that the user has named. Even at the level `Device`, it
  /// gives the device its capacity, its numbers and its kernels' temporaries.
  const Card* card = nullptr;
  AllocatorPolicy allocator = AllocatorPolicy::Shrink;
  GeneratorKind generator = GeneratorKind::Cpu;
  /// Makes the `at::CPUGeneratorImpl` that a new generator draws from, if not torch's own. The
  /// caller owns the reference.
  c10::GeneratorImpl* (*newEngine)() = nullptr;
  /// How many of the driver's devices the program must not see. Read until the driver starts.
  int hiddenDevices = 0;

  // Only for messages, as in "CUDA out of memory. GPU 0 has".
  const char* name = "openreg";
  const char* deviceNoun = "Device";

  /// Whether kernels must avoid a shortcut that takes more device memory than CUDA's kernel does.
  bool hasCudasFootprint() const {
    return card != nullptr;
  }

  bool operator==(const DeviceProfile&) const = default;
};

namespace detail {
extern std::atomic<const DeviceProfile*> fixedProfile;
const DeviceProfile& askProfileSource();
} // namespace detail

/// Follows the settings until the driver starts. Does not start it, and does not throw. The result
/// stays valid, and as it is, for the rest of the process.
inline const DeviceProfile& profile() {
  const DeviceProfile* const fixed = detail::fixedProfile.load(std::memory_order_acquire);
  return fixed != nullptr ? *fixed : detail::askProfileSource();
}

/// Has `source`, which must not throw, describe the device. For a static initializer; returns true.
bool setProfileSource(DeviceProfile (*source)());

/// Asks the source once, and keeps its answer until the next call. The driver's start calls it.
void fixProfile();

} // namespace openreg

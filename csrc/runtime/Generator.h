/// Random number generators. Each wraps a CPU generator of its own, so equal seeds give the CPU's
/// numbers, saved states are the CPU's format, and drawing leaves the CPU's generator alone.
#pragma once

#include <ATen/core/Generator.h>

#include <optional>

namespace openreg {

// Neither starts the driver, so that `torch.manual_seed` is no use of a device.

const at::Generator& defaultGenerator(c10::DeviceIndex device = -1);
at::Generator newGenerator(c10::DeviceIndex device = -1);

/// The CPU generator inside `given`, or else inside the default generator of `device`. Throws if
/// `given` is for another type of device. Hold its `mutex()` while drawing.
at::Generator engineOf(const std::optional<at::Generator>& given, c10::DeviceIndex device);

} // namespace openreg

/// Which operators make the host wait on CUDA. Under the fallback all of them do, so only these
/// count as a wait, and only these order later work on other streams.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <cstdint>

namespace openreg {

enum class SyncRule : std::uint8_t {
  Never,
  Always,
  Indexing, ///< If an index is a mask, which has to be counted, or has to be copied from the CPU.
  Assigning, ///< The same, unless one mask and one CPU value make it a `masked_fill_`.
  UnlessSized, ///< Unless the last argument gives the size of the result.
  ReadsValue, ///< If the last argument, a fill value, is on a device.
};

SyncRule syncRule(const c10::OperatorHandle& op);

bool syncsOnCuda(SyncRule rule, c10::ArrayRef<c10::IValue> arguments);

} // namespace openreg

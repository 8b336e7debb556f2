/// The points at which a program makes the host wait for a device, as it would on CUDA.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/Stream.h"

namespace openreg {

/// The values of `torch.cuda.set_sync_debug_mode`.
enum class SyncDebugMode : std::uint8_t { Default, Warn, Error };

SyncDebugMode syncDebugMode();
void setSyncDebugMode(SyncDebugMode mode);

/// How many waits there have been, of every kind.
int64_t syncCount();

/// Call before an operator that will wait for a stream. Counts it, and warns or throws according
/// to the debug mode. A handler may refuse it.
void declareSync(std::string_view op);

/// Counts a wait for a device or an event, which CUDA's debug mode lets pass.
void countSync(std::string_view op);

/// `stream.synchronize()`, reported to handlers.
void finishSync(const Stream& stream);

} // namespace openreg

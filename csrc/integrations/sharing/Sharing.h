/// Note [Sharing between processes]
///
/// A storage is shared where it lies: the other process maps the same bytes, under a lease from
/// the driver. If the owner drops the storage while a lease lasts, its block is set aside, still
/// counted as allocated, until a later look finds the leases gone. The owner may exit meanwhile.
#pragma once

#include <c10/core/Storage.h>
#include <openreg.h>

namespace openreg::sharing {

/// A new lease on a storage that is not empty, whose `file` the caller closes. Waits for the
/// current stream, so that the receiver sees the work submitted so far.
orIpcMemHandle lend(const c10::Storage& storage);

/// A storage on `device` over the leased bytes. `handle.file` stays the caller's.
c10::Storage borrow(orIpcMemHandle handle, c10::DeviceIndex device);

/// Frees the blocks set aside whose leases have ended, and returns whether there were any.
bool collect();

} // namespace openreg::sharing

/// Whole messages over one end of a socket pair.
#pragma once

#include <c10/util/FunctionRef.h>

#include <optional>
#include <string>
#include <string_view>

namespace openreg::daemon {

/// Asked now and then during a wait. The end of the stream is not enough to go by, because a
/// process forked at the wrong moment may hold the peer's end open.
using PeerIsAlive = c10::function_ref<bool()>;

// A signal interrupts neither, since half a message would spoil the channel. Both fail only when
// the peer is gone.

bool sendMessage(int socket, std::string_view message, PeerIsAlive isAlive);
std::optional<std::string> receiveMessage(int socket, PeerIsAlive isAlive);

} // namespace openreg::daemon

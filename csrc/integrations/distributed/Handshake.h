/// Note [Ranks meet before they move data]
///
/// Every call begins with its ranks telling each other what they were asked to do. Ranks that
/// disagree would otherwise hang or corrupt their tensors, and Gloo ends the process on a message
/// that is too long. The meeting also shows who is missing.
///
/// It always takes place, because ranks may differ on whether checks are on. Each rank hears the
/// same and reaches the same verdict, so a group stays in step after a disagreement.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "integrations/distributed/Transport.h"

namespace openreg::distributed {

/// Who takes part in a call.
struct Route {
  enum class Kind : std::uint8_t { Group, Send, Receive, Local };
  Kind kind = Kind::Group;
  int peer = -1;

  bool operator==(const Route&) const = default;
};

/// One rank's side of a call.
struct Signature {
  /// The call as its user would recognize it.
  std::string text;
  /// What must be equal on all ranks for the call to mean anything.
  std::string essentials;
  /// What NCCL lets differ, but is nearly always a mistake. Compared if any rank is strict.
  std::string details;
  /// The bytes for each rank of the group, and from each.
  std::vector<int64_t> sends;
  std::vector<int64_t> receives;
};

struct CallMismatch : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws `CallMismatch`, with each rank's call, unless they match.
void meet(Transport& transport, Route route, const Signature& own, bool strict, Timeout timeout);

} // namespace openreg::distributed

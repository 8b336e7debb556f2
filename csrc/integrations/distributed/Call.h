#pragma once

#include <functional>
#include <string_view>

#include "integrations/distributed/Handshake.h"
#include "integrations/distributed/HostAccess.h"

namespace openreg::distributed {

/// What a call's algorithm works with. The tensors are the call's, as CPU tensors.
struct Step {
  Transport& transport;
  const Tensors& reads;
  const Tensors& writes;
  Timeout timeout;
};

/// One collective, send or receive that has been checked and is ready to launch.
struct Call {
  /// For tools, such as "occl::all_reduce". Static.
  std::string_view op;
  c10d::OpType type;
  Route route;
  c10::DeviceIndex device = -1;
  Tensors reads;
  Tensors writes;
  /// What `Work.result()` gives.
  Tensors results;
  Signature signature;
  /// Runs in a kernel, so it captures no tensor.
  std::function<void(const Step&)> algorithm;
  /// Negative for the group's own.
  Timeout timeout = c10d::kUnsetTimeout;
};

} // namespace openreg::distributed

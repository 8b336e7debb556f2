/// Where c10's interfaces differ between the supported versions of torch.
#pragma once

#include <c10/core/impl/DeviceGuardImplInterface.h>

namespace openreg::compat {

/// Whether an event made with `flag` records times. Before it was a bit set, it had two values.
template <typename Flag = c10::EventFlag>
bool wantsTiming(Flag flag) {
  if constexpr (requires { Flag::TIMING; }) {
    return flag & Flag::TIMING;
  } else {
    return flag == Flag::BACKEND_DEFAULT;
  }
}

} // namespace openreg::compat

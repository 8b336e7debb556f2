/// Note [Adopting results]
///
/// While a CPU kernel runs for the fallback, what it allocates on that thread comes from the
/// device's cache, through the window. Its results then become device tensors where they lie.
/// The rest is scratch space, which never enters the allocation statistics.
#pragma once

#include <c10/core/Allocator.h>

#include "runtime/Stream.h"

namespace openreg {

/// Sends this thread's CPU allocations to `stream` for a scope, or, given null, to the host.
/// The first redirection wraps torch's CPU allocator, which until then is left alone.
class RedirectGuard {
 public:
  explicit RedirectGuard(const Stream* stream);
  RedirectGuard(const RedirectGuard&) = delete;
  RedirectGuard& operator=(const RedirectGuard&) = delete;
  ~RedirectGuard();

 private:
  const Stream* previous_;
};

bool isRedirected(const c10::DataPtr& data);

/// The device allocation behind `data`, which is left empty.
c10::DataPtr adoptRedirected(c10::DataPtr& data);

} // namespace openreg

/// Lets a higher layer take calls away from the fallback.
#pragma once

#include "aten/FallbackPlan.h"

namespace openreg {

/// Is offered each call that has passed the device check, with its device current. It either
/// replaces the arguments on `stack` with results and returns true, or leaves the call alone.
using Interceptor =
    bool (*)(const FallbackPlan& plan, const c10::OperatorHandle& op, c10::Stack& stack);

/// The one added last is asked first. Adding twice, or removing a stranger, does nothing.
void addInterceptor(Interceptor interceptor);
void removeInterceptor(Interceptor interceptor);

/// Whether an interceptor took the call.
bool intercept(const FallbackPlan& plan, const c10::OperatorHandle& op, c10::Stack& stack);

} // namespace openreg

/// Dtypes that an operator's CUDA kernel takes and its CPU kernel does not.
///
/// The fallback asks here first, so these operators need no registration of their own, and a
/// native kernel replaces any of them as it would replace another.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace openreg {

/// If the call on `stack` has such a dtype, makes it in another, and returns true. Otherwise it
/// leaves `stack` alone.
using DtypeAdapter = bool (*)(const c10::OperatorHandle& op, c10::Stack* stack);

/// Null for most operators.
DtypeAdapter findDtypeAdapter(const c10::OperatorName& op);

} // namespace openreg

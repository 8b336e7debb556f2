/// Computes a staged call with a Python function.
#pragma once

#include <pybind11/pybind11.h>

#include "aten/fallback/Chain.h"

namespace openreg {

/// Calls `function` with the arguments of `call`, as `torch.ops` takes them, and checks its results
/// against the schema. Needs the GIL.
void callPython(const HostCall& call, const pybind11::handle& function);

} // namespace openreg

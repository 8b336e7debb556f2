#pragma once

#include <pybind11/pybind11.h>

namespace openreg {

/// Binds the sanitizer and its kin, and gives them their view of Python.
void bindChecks(pybind11::module_& m);

} // namespace openreg

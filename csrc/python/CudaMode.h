#pragma once

#include <pybind11/pybind11.h>

namespace openreg {

void bindCudaMode(pybind11::module_& m);

} // namespace openreg

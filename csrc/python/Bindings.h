/// Each optional part binds itself as a submodule of `openreg._C`, in its own `Bindings.cpp`.
#pragma once

#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

namespace openreg {

/// Has `bind` fill the submodule `name` when the library is imported. For static initializers;
/// returns true.
bool addSubmodule(const char* name, void (*bind)(py::module_&));

/// Turns torch's errors and warnings into their Python types. Releases the GIL, since a call may
/// wait for a stream, or for a lock whose holder does.
template <typename Function>
void def(py::module_& m, const char* name, Function&& function) {
  m.def(name, torch::wrap_pybind_function_no_gil(std::forward<Function>(function)));
}

} // namespace openreg

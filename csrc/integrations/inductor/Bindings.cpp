// What the code that Inductor generates needs from C++.
#include <pybind11/stl.h>
#include <torch/csrc/autograd/python_variable.h>

#include "integrations/inductor/CompiledKernel.h"
#include "python/Bindings.h"
#include "runtime/handlers/LaunchHandler.h"

namespace openreg {
namespace {

inductor::Argument toKernelArgument(py::handle value) {
  if (THPVariable_Check(value.ptr())) {
    return THPVariable_Unpack(value.ptr());
  }
  if (PyFloat_Check(value.ptr())) {
    return value.cast<double>();
  }
  return value.cast<int64_t>();
}

void callKernel(
    const inductor::CompiledKernel& kernel, const py::tuple& values, const py::tuple& footprint) {
  c10::SmallVector<inductor::Argument, 16> arguments;
  for (const py::handle value : values) {
    arguments.push_back(toKernelArgument(value));
  }
  const auto numbers =
      launchHandlers.any() ? footprint.cast<std::vector<int64_t>>() : std::vector<int64_t>();
  const py::gil_scoped_release unlocked;
  kernel.launch(arguments, numbers);
}

void bindInductor(py::module_& m) {
  py::class_<inductor::CompiledKernel>(m, "Kernel")
      .def(
          py::init(
              [](const std::string& name, const std::string& library, std::vector<size_t> written) {
                return inductor::CompiledKernel(
                    name, inductor::CompiledKernel::entryOf(library), std::move(written));
              }))
      .def("__call__", torch::wrap_pybind_function(callKernel));
}

const bool inductorIsBound = addSubmodule("inductor", bindInductor);

} // namespace
} // namespace openreg

// What the code that Inductor generates needs from C++.
#include <pybind11/stl.h>
#include <torch/csrc/autograd/python_variable.h>

#include "integrations/inductor/CompiledKernel.h"
#include "python/Bindings.h"
#include "runtime/Handler.h"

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

/// `(argument, writes)`, followed by `(offset, sizes, strides)` if those are known.
inductor::Touch toTouch(const py::tuple& fields) {
  inductor::Touch touch{fields[0].cast<size_t>(), fields[1].cast<bool>(), fields.size() > 2};
  if (touch.exact) {
    touch.offset = fields[2].cast<int64_t>();
    touch.sizes = fields[3].cast<std::vector<int64_t>>();
    touch.strides = fields[4].cast<std::vector<int64_t>>();
  }
  return touch;
}

void callKernel(
    const inductor::CompiledKernel& kernel, const py::tuple& values, const py::tuple& footprint) {
  c10::SmallVector<inductor::Argument, 16> arguments;
  for (const py::handle value : values) {
    arguments.push_back(toKernelArgument(value));
  }
  std::vector<inductor::Touch> touches;
  if (hasHandlers()) {
    for (const py::handle fields : footprint) {
      touches.push_back(toTouch(fields.cast<py::tuple>()));
    }
  }
  const py::gil_scoped_release unlocked;
  kernel.launch(arguments, touches);
}

void bindInductor(py::module_& m) {
  py::class_<inductor::CompiledKernel>(m, "Kernel")
      .def(py::init<const std::string&, const std::string&, std::vector<size_t>>())
      .def("__call__", torch::wrap_pybind_function(callKernel));
}

const bool inductorIsBound = addSubmodule("inductor", bindInductor);

} // namespace
} // namespace openreg

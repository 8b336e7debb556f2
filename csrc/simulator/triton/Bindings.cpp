// Takes a launch's arguments from Python, with the checks of Triton's launcher for a GPU.
#include <pybind11/stl.h>
#include <torch/csrc/autograd/python_variable.h>

#include "python/Bindings.h"
#include "runtime/Pointers.h"
#include "simulator/machine/Lanewise.h"
#include "simulator/machine/PythonLaunch.h"

namespace openreg::triton {
namespace {

using machine::Argument;
using machine::Parameter;

/// As on a GPU, an empty tensor may be anywhere, and one on the host must be pinned.
const at::Tensor& reachable(
    const at::Tensor& tensor, const Parameter& parameter, c10::Device device) {
  const bool isUsed = parameter.mayBeRead || parameter.mayBeWritten;
  const bool isReachable = tensor.device() == device || tensor.numel() == 0 ||
      (tensor.is_privateuseone() && !isUsed) ||
      (tensor.is_cpu() && attributesOf(tensor.const_data_ptr()).type == orMemoryTypeHost);
  TORCH_CHECK_VALUE(
      isReachable, "Pointer argument (at ", parameter.position,
      ") cannot be accessed from Triton (cpu tensor?) `", parameter.name, "` is on ",
      nameOf(tensor.device()), ", and the current device is ", nameOf(device), ".");
  return tensor;
}

/// The low 64 bits of an integer, or of an object that stands for one.
int64_t bitsOf(py::handle value) {
  const auto bits = static_cast<int64_t>(PyLong_AsUnsignedLongLongMask(value.ptr()));
  if (bits == -1 && PyErr_Occurred() != nullptr) {
    throw py::error_already_set();
  }
  return bits;
}

Argument toPointer(py::handle value, const Parameter& parameter, c10::Device device) {
  if (THPVariable_Check(value.ptr())) {
    return reachable(THPVariable_Unpack(value.ptr()), parameter, device);
  }
  const py::object base = py::getattr(value, "base", py::none()); // From `triton.reinterpret`.
  if (THPVariable_Check(base.ptr())) {
    return toPointer(base, parameter, device);
  }
  if (value.is_none()) {
    return 0;
  }
  return bitsOf(py::hasattr(value, "data_ptr") ? value.attr("data_ptr")() : value);
}

Argument toArgument(py::handle value, const Parameter& parameter, c10::Device device) {
  using machine::Type;
  if (parameter.isPointer) {
    return toPointer(value, parameter, device);
  }
  if (machine::isIn(parameter.type, machine::kFloats | machine::kShortFloats)) {
    const double number = py::float_(py::reinterpret_borrow<py::object>(value));
    return parameter.type == Type::F64 ? machine::toWord(number)
                                       : machine::toWord(static_cast<float>(number));
  }
  const int64_t spare = 64 - (parameter.type == Type::I1 ? 1 : 8 * sizeOf(parameter.type));
  return bitsOf(value) << spare >> spare;
}

void launchKernel(
    const std::shared_ptr<machine::Executable>& executable,
    const machine::Coordinates& grid,
    int64_t residentPrograms,
    c10::Stream stream,
    const py::list& values) {
  const std::vector<Parameter>& parameters = executable->program.parameters;
  TORCH_CHECK_TYPE(
      values.size() == parameters.size(), executable->program.name, " takes ", parameters.size(),
      " values, but its arguments have ", values.size(), ".");
  std::vector<Argument> arguments;
  arguments.reserve(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    arguments.push_back(toArgument(values[i], parameters[i], stream.device()));
  }
  machine::launchFromPython(executable, grid, residentPrograms, stream, arguments);
}

void bindTriton(py::module_& m) {
  m.def("launch", torch::wrap_pybind_function(launchKernel));
}

const bool tritonIsBound = addSubmodule("triton", bindTriton);

} // namespace
} // namespace openreg::triton

// What `openreg/_simulator/triton/` needs from C++.
#include <pybind11/stl.h>
#include <torch/csrc/autograd/python_variable.h>

#include "python/Bindings.h"
#include "simulator/triton/Launch.h"
#include "simulator/triton/Watchdog.h"

namespace openreg {
namespace {

triton::Register toTritonRegister(py::handle fields) {
  const auto [offset, width] = fields.cast<std::pair<int64_t, int64_t>>();
  return {offset, width};
}

/// Both lists have the fields of their structures, in order.
std::shared_ptr<triton::Program> makeTritonProgram(
    std::string name,
    const py::list& parameters,
    const py::list& instructions,
    int64_t registerBytes) {
  std::vector<triton::Parameter> declared;
  for (const py::handle each : parameters) {
    const auto fields = each.cast<py::list>();
    declared.push_back(
        {fields[0].cast<std::string>(), fields[1].cast<size_t>(), fields[2].cast<bool>(),
         fields[3].cast<bool>()});
  }
  std::vector<triton::Instruction> code;
  for (const py::handle each : instructions) {
    const auto fields = each.cast<py::list>();
    triton::Instruction& instruction = code.emplace_back(
        triton::Instruction{
            .opcode = static_cast<triton::Opcode>(fields[0].cast<int>()),
            .text = fields[1].cast<std::string>(),
            .result =
                fields[2].is_none() ? std::nullopt : std::optional(toTritonRegister(fields[2])),
            .count = fields[4].cast<int64_t>(),
            .details = fields[5].cast<std::vector<int64_t>>(),
            .line = fields[6].cast<std::string>(),
            .makesOffset = fields[7].cast<bool>()});
    for (const py::handle operand : fields[3]) {
      instruction.operands.push_back(toTritonRegister(operand));
    }
  }
  return std::make_shared<triton::Program>(
      std::move(name), std::move(declared), std::move(code), registerBytes);
}

void launchTritonProgram(
    const std::shared_ptr<triton::Program>& program,
    const triton::Coordinates& grid,
    c10::Stream stream,
    const py::list& values) {
  std::vector<triton::Argument> arguments;
  for (const py::handle value : values) {
    arguments.push_back(
        THPVariable_Check(value.ptr()) ? triton::Argument(THPVariable_Unpack(value.ptr()))
                                       : value.cast<int64_t>());
  }
  try {
    const py::gil_scoped_release unlocked;
    triton::launchProgram(program, grid, Stream(stream), arguments);
  } catch (const triton::Interrupted&) {
    if (PyErr_CheckSignals() != 0) { // What the signal's handler raises takes its place.
      throw py::error_already_set();
    }
    throw;
  }
}

void bindTriton(py::module_& m) {
  const py::class_<triton::Program, std::shared_ptr<triton::Program>> program(m, "Program");
  m.def("make_program", torch::wrap_pybind_function(makeTritonProgram));
  m.def("launch", torch::wrap_pybind_function(launchTritonProgram));
}

const bool tritonIsBound = addSubmodule("triton", bindTriton);

} // namespace
} // namespace openreg

// What `openreg/_simulator/machine/` needs from C++.
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "python/Bindings.h"
#include "simulator/machine/PythonLaunch.h"

namespace openreg::machine {
namespace {

void bindEnumerations(py::module_& m) {
  py::native_enum<Op> ops(m, "Op", "enum.Enum");
  for (size_t i = 0; i < kOperations.size(); ++i) {
    ops.value(kOperations[i].name, static_cast<Op>(i));
  }
  ops.finalize();
  py::native_enum<Type> types(m, "Type", "enum.Enum");
  for (size_t i = 0; i < kTypeNames.size(); ++i) {
    types.value(kTypeNames[i], static_cast<Type>(i));
  }
  types.finalize();
  py::native_enum<Rounding>(m, "Rounding", "enum.Enum")
      .value("Nearest", Rounding::Nearest)
      .value("TowardZero", Rounding::TowardZero)
      .value("Down", Rounding::Down)
      .value("Up", Rounding::Up)
      .finalize();
  py::native_enum<Format::Style>(m, "Style", "enum.Enum")
      .value("Nothing", Format::Style::Nothing)
      .value("Signed", Format::Style::Signed)
      .value("Unsigned", Format::Style::Unsigned)
      .value("Hexadecimal", Format::Style::Hexadecimal)
      .value("Float", Format::Style::Float)
      .finalize();
  py::native_enum<Space>(m, "Space", "enum.Enum")
      .value("Shared", Space::Shared)
      .value("Local", Space::Local)
      .value("Parameter", Space::Parameter)
      .finalize();
  py::native_enum<Fixed>(m, "Fixed", "enum.IntEnum")
      .value("ProgramX", Fixed::ProgramX)
      .value("ProgramY", Fixed::ProgramY)
      .value("ProgramZ", Fixed::ProgramZ)
      .value("GridX", Fixed::GridX)
      .value("GridY", Fixed::GridY)
      .value("GridZ", Fixed::GridZ)
      .value("IsInspected", Fixed::IsInspected)
      .value("FirstParameter", Fixed::FirstParameter)
      .finalize();
}

/// Reads the fields of one of `program.py`'s classes, which have the names of Program.h's.
class Fields {
 public:
  explicit Fields(py::handle object) : object_(object) {}

  template <typename T>
  T get(const char* name) const {
    return object_.attr(name).cast<T>();
  }

  template <typename Read>
  auto list(const char* name, const Read& read) const {
    std::vector<std::invoke_result_t<Read, Fields>> items;
    for (const py::handle each : object_.attr(name)) {
      items.push_back(read(Fields(each)));
    }
    return items;
  }

  bool isA(std::string_view name) const {
    return Py_TYPE(object_.ptr())->tp_name == name;
  }

 private:
  py::handle object_;
};

Operand readOperand(const Fields& from) {
  return {from.get<int32_t>("index"), from.get<int32_t>("start"), from.get<int32_t>("lanes")};
}

decltype(Instruction::attributes) readAttributes(const Fields& from) {
  if (from.isA("Layout")) {
    return Layout{from.list("axes", [](const Fields& axis) {
      return Axis{axis.get<int64_t>("size"), axis.get<int64_t>("stride")};
    })};
  }
  if (from.isA("Product")) {
    return Product{
        from.get<int64_t>("rows"), from.get<int64_t>("depth"), from.get<int64_t>("columns")};
  }
  if (from.isA("Reduction")) {
    return Reduction{
        from.get<Op>("combiner"), from.get<int64_t>("size"), from.get<int64_t>("stride")};
  }
  if (from.isA("Update")) {
    return Update{from.get<std::optional<Op>>("combiner")};
  }
  if (from.isA("Target")) {
    return Target{from.get<int32_t>("position")};
  }
  if (from.isA("Message")) {
    return Message{
        from.get<std::string>("text"), from.get<std::string>("kind"), from.get<std::string>("fix"),
        from.get<bool>("shows_value")};
  }
  if (from.isA("Format")) {
    return Format{
        from.get<std::string>("prefix"), from.get<Format::Style>("style"), from.get<int>("digits"),
        from.get<std::vector<int64_t>>("shape")};
  }
  return {};
}

Instruction readInstruction(const Fields& from) {
  const auto result = from.get<py::object>("result");
  return {
      .op = from.get<Op>("op"),
      .type = from.get<Type>("type"),
      .result = result.is_none() ? std::nullopt : std::optional(readOperand(Fields(result))),
      .operands = from.list("operands", readOperand),
      .attributes = readAttributes(Fields(from.get<py::object>("attributes"))),
      .rounding = from.get<Rounding>("rounding"),
      .makesOffset = from.get<bool>("makes_offset"),
      .mayBorrow = from.get<bool>("may_borrow"),
      .isVolatile = from.get<bool>("is_volatile"),
      .alignment = from.get<int32_t>("alignment"),
      .line = from.get<std::string>("line")};
}

Parameter readParameter(const Fields& from) {
  return {
      .name = from.get<std::string>("name"),
      .position = from.get<size_t>("position"),
      .type = from.get<Type>("type"),
      .isPointer = from.get<bool>("is_pointer"),
      .mayBeRead = from.get<bool>("may_be_read"),
      .mayBeWritten = from.get<bool>("may_be_written")};
}

RegisterType readRegister(const Fields& from) {
  return {
      from.get<int32_t>("lanes"), from.get<int32_t>("width"), from.get<int32_t>("storage"),
      from.get<int64_t>("initial"), from.get<bool>("is_kept")};
}

Array readArray(const Fields& from) {
  return {
      .name = from.get<std::string>("name"),
      .space = from.get<Space>("space"),
      .address = from.get<int64_t>("address"),
      .offset = from.get<int64_t>("offset"),
      .size = from.get<int64_t>("size"),
      .count = from.get<int64_t>("copies"),
      .stride = from.get<int64_t>("stride"),
      .firstParameter = from.get<size_t>("first_parameter")};
}

std::shared_ptr<Executable> load(py::handle program) {
  const Fields from(program);
  return std::make_shared<Executable>(Program{
      from.get<std::string>("name"), from.list("parameters", readParameter),
      from.list("registers", readRegister), from.list("instructions", readInstruction),
      from.get<Coordinates>("threads"), from.list("arrays", readArray)});
}

Word evaluate(Op op, Type type, std::vector<Word> operands) {
  const WordFunction function = functionFor(op, type).onWords;
  TORCH_CHECK_VALUE(function != nullptr, rowOf(op).name, " is not lanewise for that type.");
  operands.resize(3);
  return function(operands[0], operands[1], operands[2]);
}

void bindMachine(py::module_& m) {
  bindEnumerations(m);
  py::class_<Executable, std::shared_ptr<Executable>>(m, "Executable")
      .def("disassemble", [](const Executable& self) { return disassemble(self.program); });
  m.def("load", torch::wrap_pybind_function(load));
  m.def("evaluate", torch::wrap_pybind_function(evaluate));
  m.def("launch", torch::wrap_pybind_function(launchFromPython));
  def(m, "find_tensors", findTensors);
  m.def("is_lanewise", isLanewise);
  m.def("takes", [](Op op, Type type) { return isIn(type, rowOf(op).types); });
}

const bool machineIsBound = addSubmodule("machine", bindMachine);

} // namespace
} // namespace openreg::machine

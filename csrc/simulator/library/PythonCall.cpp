#include "simulator/library/PythonCall.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/python/pybind_utils.h>

#include "aten/fallback/Arguments.h"
#include "aten/fallback/FallbackPlan.h"

namespace openreg {
namespace {

using c10::IValue;

py::object toPython(const IValue& value, const c10::TypePtr& type) {
  if (value.isNone()) {
    return py::none();
  }
  switch (type->kind()) {
    case c10::TypeKind::OptionalType:
      return toPython(value, type->containedType(0));
    case c10::TypeKind::TensorType:
      // torch would turn a wrapped number back into a number, which few operators take.
      return py::cast(value.toTensor());
    case c10::TypeKind::ScalarTypeType:
      return py::cast(value.toScalarType());
    case c10::TypeKind::LayoutType:
      return py::reinterpret_borrow<py::object>(
          reinterpret_cast<PyObject*>(torch::getTHPLayout(value.toLayout())));
    case c10::TypeKind::MemoryFormatType:
      return py::cast(value.toMemoryFormat());
    default:
      return torch::jit::toPyObject(value);
  }
}

py::object invoke(const HostCall& call, c10::ArrayRef<IValue> arguments, py::handle function) {
  py::list positional;
  const py::dict named;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::Argument& parameter = call.op.schema().arguments()[i];
    const py::object value = toPython(arguments[i], parameter.real_type());
    if (parameter.kwarg_only()) {
      named[parameter.name().c_str()] = value;
    } else {
      positional.append(value);
    }
  }
  // Such as a default device, which would put the function's own tensors on this one.
  using Overrides = at::impl::PythonTorchFunctionTLS;
  const auto restore = c10::make_scope_exit(
      [before = Overrides::get_disabled_state()] { Overrides::set_disabled_state(before); });
  Overrides::set_disabled_state(at::impl::TorchFunctionDisabledState::ALL_DISABLED);
  return function(*positional, **named);
}

class Results {
 public:
  Results(const HostCall& call, c10::ArrayRef<IValue> arguments)
      : op_(call.plan.op), schema_(call.op.schema()), arguments_(arguments) {}

  c10::Stack from(const py::object& returned) const {
    const size_t count = schema_.returns().size();
    c10::Stack results;
    if (count == 1) {
      results.push_back(convert(returned, schema_.returns()[0]));
    } else if (returned.is_none()) {
      for (const c10::Argument& expected : schema_.returns()) {
        results.push_back(convert(returned, expected));
      }
    } else if (count > 0) { // With no results, it may return what an in-place call gave it.
      TORCH_CHECK_TYPE(
          (py::isinstance<py::tuple>(returned) || py::isinstance<py::list>(returned)) &&
              py::len(returned) == count,
          "The Python kernel of ", op_, " must return ", count, " values: ", schema_);
      for (size_t i = 0; i < count; ++i) {
        results.push_back(convert(returned[py::int_(i)], schema_.returns()[i]));
      }
    }
    return results;
  }

 private:
  IValue convert(const py::object& object, const c10::Argument& expected) const {
    if (const IValue* written = argumentReturnedAs(expected)) {
      TORCH_CHECK(
          object.is_none() || object.is(py::cast(written->toTensor())), "The Python kernel of ",
          op_, " must write its argument, and return that or None: ", schema_);
      return *written;
    }
    IValue value;
    // Among several results, None is a gradient that nobody asked for.
    const bool isMissing = object.is_none() && schema_.returns().size() == 1 &&
        expected.type()->kind() == c10::TypeKind::TensorType;
    bool fits = !isMissing;
    try {
      value = torch::jit::toIValue(object, expected.real_type());
    } catch (const py::cast_error&) {
      fits = false;
    }
    TORCH_CHECK_TYPE(
        fits, "The Python kernel of ", op_, " returned ", Py_TYPE(object.ptr())->tp_name, " for ",
        expected.type()->str(), ": ", schema_);
    return mapTensors(value, [&](const at::Tensor& tensor) { return own(tensor, expected); });
  }

  /// The argument that an in-place or `out=` operator returns as `result`, or null.
  const IValue* argumentReturnedAs(const c10::Argument& result) const {
    const c10::AliasInfo* alias = result.alias_info();
    if (alias == nullptr || !alias->isWrite()) {
      return nullptr;
    }
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const c10::AliasInfo* other = schema_.arguments()[i].alias_info();
      if (other != nullptr && *other == *alias && arguments_[i].isTensor()) {
        return &arguments_[i];
      }
    }
    return nullptr;
  }

  /// Autograd trusts the schema, so a result that it calls new must not be a view of an argument.
  at::Tensor own(const at::Tensor& tensor, const c10::Argument& expected) const {
    TORCH_CHECK(
        tensor.is_cpu(), "The Python kernel of ", op_, " must return CPU tensors, but one is on ",
        tensor.device());
    bool isView = false;
    for (const IValue& argument : arguments_) {
      forEachTensor(argument, [&](const at::Tensor& other) {
        isView =
            isView || (tensor.has_storage() && other.has_storage() && tensor.is_alias_of(other));
      });
    }
    return isView && expected.alias_info() == nullptr ? tensor.clone() : tensor;
  }

  const std::string& op_;
  const c10::FunctionSchema& schema_;
  c10::ArrayRef<IValue> arguments_;
};

} // namespace

void callPython(const HostCall& call, const py::handle& function) {
  const c10::Stack arguments = torch::jit::pop(call.stack, call.plan.argumentCount);
  for (IValue& result : Results(call, arguments).from(invoke(call, arguments, function))) {
    call.stack.push_back(std::move(result));
  }
}

} // namespace openreg

#include "aten/composed/Composed.h"

#include <ATen/native/Resize.h>

#include "aten/rules/DeviceCheck.h"

namespace openreg {
namespace {

thread_local const std::string* currentName = nullptr;

void checkDevices(const c10::FunctionSchema& schema, const c10::Stack& stack) {
  const std::vector<c10::Argument>& arguments = schema.arguments();
  const c10::ArrayRef<c10::IValue> values = torch::jit::last(stack, arguments.size());
  DeviceCheck check(schema.name());
  for (size_t index = 0; index < arguments.size(); ++index) {
    if (values[index].isTensor()) {
      check.add(values[index].toTensor(), arguments[index].name(), DeviceRule::Same);
    }
  }
}

} // namespace

ComposedScope::ComposedScope(const c10::OperatorHandle& op, const c10::Stack& stack, Steps steps)
    : ComposedScope(op, steps) {
  checkDevices(op.schema(), stack);
}

ComposedScope::ComposedScope(const c10::OperatorHandle& op, Steps steps)
    : excluded_(
          steps == Steps::Hidden
              ? c10::autocast_dispatch_keyset | c10::autograd_dispatch_keyset_with_ADInplaceOrView
              : c10::autocast_dispatch_keyset),
      outerName_(currentName) {
  currentName = &op.schema().name();
}

ComposedScope::~ComposedScope() {
  currentName = outerName_;
}

const std::string& composedName() {
  return *currentName;
}

at::Tensor widened(const at::Tensor& tensor) {
  return c10::isReducedFloatingType(tensor.scalar_type()) ? tensor.to(at::kFloat) : tensor;
}

void checkShape(const at::Tensor& tensor, const char* argument, c10::IntArrayRef shape) {
  TORCH_CHECK(
      !tensor.defined() || tensor.sizes() == shape, composedName(), ": expected '", argument,
      "' to have shape ", shape, ", but got ", tensor.sizes());
}

void checkDims(const at::Tensor& tensor, const char* argument, int64_t dims) {
  TORCH_CHECK(
      !tensor.defined() || tensor.dim() == dims, composedName(), ": expected '", argument,
      "' to have ", dims, " dimensions, but got shape ", tensor.sizes());
}

void checkDtype(const at::Tensor& tensor, const char* argument, c10::ScalarType dtype) {
  TORCH_CHECK(
      !tensor.defined() || tensor.scalar_type() == dtype, composedName(), ": expected '", argument,
      "' to have dtype ", dtype, ", but got ", tensor.scalar_type());
}

void checkFloating(const at::Tensor& tensor, const char* argument) {
  TORCH_CHECK(
      !tensor.defined() || tensor.is_floating_point(), composedName(), ": expected '", argument,
      "' to have a floating-point dtype, but got ", tensor.scalar_type());
}

at::Tensor& writeOut(at::Tensor& out, const at::Tensor& result) {
  checkDtype(out, "out", result.scalar_type());
  if (out.layout() == at::kStrided) {
    at::native::resize_output(out, result.sizes());
  } else {
    out.resize_as_sparse_(result);
  }
  return out.copy_(result);
}

} // namespace openreg

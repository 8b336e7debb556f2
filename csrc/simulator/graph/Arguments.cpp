#include "simulator/graph/Arguments.h"

#include "native/minimal/WindowTensor.h"
#include "simulator/graph/Tensors.h"

namespace openreg::graph {

c10::Stack translate(
    const FallbackPlan& plan,
    c10::ArrayRef<c10::IValue> arguments,
    c10::function_ref<at::Tensor(const at::Tensor&)> standIn,
    c10::function_ref<c10::IValue(const c10::IValue&)> engine) {
  const native::BareDispatch bare;
  c10::Stack stack = arguments.vec();
  for (const FallbackPlan::Argument& argument : plan.arguments) {
    c10::IValue& value = stack[argument.position];
    if (argument.kind == FallbackPlan::Kind::Generator) {
      value = engine(value);
    } else if (value.isDevice()) {
      value = c10::Device(c10::kCPU);
    } else {
      value = mapTensors(value, [&](const at::Tensor& tensor) {
        // As on CUDA, a graph keeps the value that a CPU tensor has now.
        return tensor.is_privateuseone() ? standIn(tensor) : native::snapshotOf(tensor);
      });
    }
  }
  return stack;
}

void callKernel(
    ExecutorRef executor,
    const FallbackPlan& plan,
    const c10::OperatorHandle& op,
    c10::Stack& stack) {
  const native::BareDispatch bare;
  const c10::DispatchKeySet keys(c10::DispatchKey::CPU);
  executor(
      {plan, op, plan.isFactory ? keys.add(c10::DispatchKey::BackendSelect) : keys, stack,
       /*resultStream=*/nullptr});
}

} // namespace openreg::graph

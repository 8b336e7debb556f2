#include "simulator/cuda_mode/Cudnn.h"

#include <ATen/Context.h>
#include <torch/csrc/autograd/function.h>

#include "runtime/QuietWarnings.h"

namespace openreg::cuda_mode {
namespace {

struct RefuseBackward final : torch::autograd::FunctionPreHook {
  torch::autograd::variable_list operator()(const torch::autograd::variable_list&) override {
    C10_THROW_ERROR(Error, "cudnn RNN backward can only be called in training mode");
  }
};

struct RecurrentKernel final : c10::OperatorKernel {
  explicit RecurrentKernel(c10::SafeKernelFunction next) : next(std::move(next)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    const c10::FunctionSchema& schema = op.schema();
    const auto position = schema.argumentIndexWithName("train").value();
    const bool trains = torch::jit::peek(*stack, position, schema.arguments().size()).toBool();
    next.callBoxed(op, keys, stack);
    // A tracer would run the backward whether or not the program does.
    if (trains || !at::globalContext().userEnabledCuDNN() || keys.has(c10::DispatchKey::Python)) {
      return;
    }
    for (const c10::IValue& result : torch::jit::last(*stack, schema.returns().size())) {
      const at::Tensor& tensor = result.toTensor();
      if (tensor.grad_fn() && tensor.numel() > 0 && !tensor.is_complex()) {
        tensor.grad_fn()->add_pre_hook(std::make_unique<RefuseBackward>());
      }
    }
  }

  c10::SafeKernelFunction next;
};

} // namespace

void restrictRecurrentLayers(Registrations& registrations) {
  constexpr auto kKey = c10::DispatchKey::AutogradPrivateUse1;
  auto& dispatcher = c10::Dispatcher::singleton();
  const QuietWarnings quiet; // Overriding a kernel is the purpose here.
  for (const char* name : {"aten::lstm", "aten::gru", "aten::rnn_tanh", "aten::rnn_relu"}) {
    for (const char* overload : {"input", "data"}) {
      const c10::OperatorHandle op = dispatcher.findSchemaOrThrow(name, overload);
      auto kernel = std::make_unique<RecurrentKernel>(op.getComputedKernelForDispatchKey(kKey));
      registrations.push_back(dispatcher.registerImpl(
          op.operator_name(), kKey, c10::KernelFunction::makeFromBoxedFunctor(std::move(kernel)),
          std::nullopt, nullptr, "openreg's cuDNN rules"));
    }
  }
}

} // namespace openreg::cuda_mode

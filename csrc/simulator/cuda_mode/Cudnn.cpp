#include "simulator/cuda_mode/Cudnn.h"

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/function.h>

#include "aten/fallback/Arguments.h"
#include "runtime/Device.h"

namespace openreg::cuda_mode {
namespace {

using torch::autograd::variable_list;

struct RefuseBackward final : torch::autograd::FunctionPreHook {
  variable_list operator()(const variable_list& /*gradients*/) override {
    C10_THROW_ERROR(Error, "cudnn RNN backward can only be called in training mode");
  }
};

struct RefuseSecondBackward final : torch::autograd::FunctionPreHook {
  variable_list operator()(const variable_list& /*gradients*/) override {
    C10_THROW_ERROR(
        NotImplementedError,
        "the derivative for '_cudnn_rnn_backward' is not implemented. Double backwards is not "
        "supported for CuDNN RNNs. Run the layer under torch.backends.cudnn.flags(enabled=False).");
  }
};

/// `tensor`, through a node of its own that has `Hook`.
template <typename Hook>
at::Tensor hooked(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.requires_grad() || !c10::GradMode::is_enabled()) {
    return tensor;
  }
  at::Tensor alias = tensor.alias();
  alias.grad_fn()->add_pre_hook(std::make_unique<Hook>());
  return alias;
}

/// For an input of the layer. A second derivative would start from its gradient.
struct GuardGradient final : torch::autograd::FunctionPreHook {
  variable_list operator()(const variable_list& gradients) override {
    return {hooked<RefuseSecondBackward>(gradients[0])};
  }
};

/// cuDNN is one operator, so autocast casts the state and the weights once, like the input.
at::Tensor asCudnnInput(const at::Tensor& tensor) {
  const bool casts = at::autocast::is_autocast_enabled(kOpenReg);
  return hooked<GuardGradient>(
      casts
          ? at::autocast::cached_cast(at::autocast::get_autocast_dtype(kOpenReg), tensor, kOpenReg)
          : tensor);
}

struct RecurrentKernel final : c10::OperatorKernel {
  explicit RecurrentKernel(c10::SafeKernelFunction next) : next(std::move(next)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    const c10::FunctionSchema& schema = op.schema();
    const auto arguments = std::span(*stack).last(schema.arguments().size());
    const at::Tensor& input = arguments[0].toTensor();
    // A tracer would run the backward whether or not the program does.
    if (!at::globalContext().userEnabledCuDNN() || keys.has(c10::DispatchKey::Python) ||
        input.numel() == 0 || !input.is_floating_point()) {
      next.callBoxed(op, keys, stack);
      return;
    }
    const bool trains = arguments[schema.argumentIndexWithName("train").value()].toBool();
    for (c10::IValue& value : arguments) {
      value = mapTensors(value, asCudnnInput);
    }
    next.callBoxed(op, keys, stack);
    for (const c10::IValue& result : torch::jit::last(*stack, schema.returns().size())) {
      if (const auto& node = result.toTensor().grad_fn(); node && !trains) {
        node->add_pre_hook(std::make_unique<RefuseBackward>());
      }
    }
  }

  c10::SafeKernelFunction next;
};

} // namespace

void restrictRecurrentLayers(Registrations& registrations) {
  constexpr auto kKey = c10::DispatchKey::AutogradPrivateUse1;
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const char* name : {"aten::lstm", "aten::gru", "aten::rnn_tanh", "aten::rnn_relu"}) {
    for (const char* overload : {"input", "data"}) {
      const c10::OperatorHandle op = dispatcher.findSchemaOrThrow(name, overload);
      auto kernel = std::make_unique<RecurrentKernel>(op.getComputedKernelForDispatchKey(kKey));
      registrations.push_back(overrideKernel(
          op.operator_name(), kKey, c10::KernelFunction::makeFromBoxedFunctor(std::move(kernel))));
    }
  }
}

} // namespace openreg::cuda_mode

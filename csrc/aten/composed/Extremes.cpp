// The gradient of `max()`, `min()` and `median()` over a whole tensor. On any device but CUDA,
// core's formula reads the result on the host. That would be a wait, and would fail a graph's
// capture.
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/where.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

namespace openreg {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// The gradient is shared evenly among the elements that equal the result.
struct Extreme : torch::autograd::Function<Extreme> {
  static Tensor forward(
      AutogradContext* context, const Tensor& input, const c10::OperatorHandle& op) {
    const at::AutoDispatchBelowADInplaceOrView belowAutograd;
    Tensor result = op.typed<Tensor(const Tensor&)>().call(input);
    context->save_for_backward({input, result});
    return result;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Tensor bothAreNan = saved[0].isnan().logical_and_(saved[1].isnan());
    const Tensor isChosen = saved[0].eq(saved[1]).logical_or_(bothAreNan);
    return {at::where(isChosen, gradients[0] / isChosen.sum(), 0), Tensor()};
  }
};

void extremeWithGradient(
    const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
  const Tensor input = stack->back().toTensor();
  // Core's formula does not read values for a subclass, and has a forward mode.
  if (input.requires_grad() && c10::GradMode::is_enabled() && !at::isTensorSubclassLike(input) &&
      !input._fw_grad(0).defined()) {
    stack->back() = Extreme::apply(input, op);
  } else {
    op.getComputedKernelForDispatchKey(c10::DispatchKey::AutogradCPU).callBoxed(op, keys, stack);
  }
}

} // namespace

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, m) {
  for (const char* name : {"max", "min", "median", "nanmedian"}) {
    m.impl(name, torch::CppFunction::makeFromBoxedFunction<&extremeWithGradient>());
  }
}

} // namespace openreg

// Two examples of a backend's own derivative.
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

namespace openreg {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// The gradient is halved, so that a test can tell that this backward ran.
template <typename Derived>
struct HalvesGradient : torch::autograd::Function<Derived> {
  static variable_list backward(AutogradContext* /*context*/, const variable_list& grads) {
    return {grads[0].mul(0.5)};
  }
};

struct ReturnsSelf : HalvesGradient<ReturnsSelf> {
  static at::Tensor forward(AutogradContext* /*context*/, const at::Tensor& input) {
    return input;
  }
};

struct Aliasing : HalvesGradient<Aliasing> {
  static at::Tensor forward(AutogradContext* /*context*/, const at::Tensor& input) {
    return input.view_symint(input.sym_sizes());
  }
};

} // namespace

TORCH_LIBRARY_FRAGMENT(openreg, m) {
  m.def("custom_autograd_fn_returns_self(Tensor input) -> Tensor");
  m.def("custom_autograd_fn_aliasing(Tensor(a) input) -> Tensor(a)");
}

// LITERALINCLUDE START: custom-autograd.
TORCH_LIBRARY_IMPL(openreg, AutogradPrivateUse1, m) {
  m.impl("custom_autograd_fn_returns_self", [](const at::Tensor& input) {
    return ReturnsSelf::apply(input);
  });
  m.impl("custom_autograd_fn_aliasing", [](const at::Tensor& input) {
    return Aliasing::apply(input);
  });
}
// LITERALINCLUDE END: custom-autograd.

// Inference mode skips autograd's key.
TORCH_LIBRARY_IMPL(openreg, PrivateUse1, m) {
  m.impl("custom_autograd_fn_returns_self", [](const at::Tensor& input) {
    return ReturnsSelf::forward(nullptr, input);
  });
  m.impl("custom_autograd_fn_aliasing", [](const at::Tensor& input) {
    return Aliasing::forward(nullptr, input);
  });
}

} // namespace openreg

// The rule for operators that have no derivative.
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

namespace openreg {

// LITERALINCLUDE START: autograd-fallback.
// Replaces torch's default, which only warns and lets the gradient go missing.
TORCH_LIBRARY_IMPL(_, AutogradPrivateUse1, m) {
  m.fallback(torch::autograd::autogradNotImplementedFallback());
}
// LITERALINCLUDE END: autograd-fallback.

} // namespace openreg

/// Note [CUDA mode in the dispatcher]
///
/// A tensor never really has a CUDA device in this mode: one can only be asked for, through an
/// operator's `Device` argument. Rewriting that argument in the dispatcher covers every caller
/// (Python, TorchScript, C++) on every thread, which a `TorchFunctionMode` would not.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace openreg::cuda_mode {

/// Dtypes that CUDA has no kernel for, although the CPU has.
struct Refusal {
  std::string op; ///< Such as "aten::mm". Stands for every overload, and the in-place form.
  std::vector<std::string> dtypes; ///< Of the first tensor argument.
  std::string unless; ///< A call with this text among its arguments is allowed. Empty for none.
};

/// While it lives, operators take a CUDA device to mean openreg's, and openreg refuses `refusals`.
/// Its kernels are registered in front of the existing ones, so nothing remains afterwards.
///
/// As with any registration, other threads must not be calling operators when it starts or ends.
class DispatchOverrides {
 public:
  explicit DispatchOverrides(const std::vector<Refusal>& refusals);
  DispatchOverrides(const DispatchOverrides&) = delete;
  DispatchOverrides& operator=(const DispatchOverrides&) = delete;
  ~DispatchOverrides();

 private:
  class Registrations;
  std::unique_ptr<Registrations> registrations_;
};

} // namespace openreg::cuda_mode

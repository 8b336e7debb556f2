/// How a generated wrapper keeps the `sync` rule of its operator. See Note [Rules].
#pragma once

#include "aten/rules/Rules.h"
#include "runtime/HostSync.h"

namespace openreg {

/// Returns `kernel()`, and has the host wait for it if CUDA's kernel would, given `arguments`.
template <typename Kernel>
decltype(auto) withSyncRule(std::string_view op, const c10::Stack& arguments, Kernel kernel) {
  static const Condition sync = ruleFor(op).sync; // Each wrapper has its own `Kernel`.
  if (!sync({arguments})) {
    return kernel();
  }
  declareSync(op);
  if constexpr (std::is_void_v<decltype(kernel())>) {
    kernel();
    finishSync(currentStream());
  } else {
    decltype(auto) result = kernel();
    finishSync(currentStream());
    return result;
  }
}

} // namespace openreg

/// Note [Other libraries' CUDA kernels]
///
/// A kernel that a library has written in Python for the `CUDA` key can run here, so the device's
/// key is routed to it. A compiled one cannot. Its operator runs another kernel in its place, which
/// tests nothing of the CUDA one, so each such substitution is noted for the run's summary.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <map>

#include "aten/fallback/Chain.h"

namespace openreg::cuda_mode {

/// While it lives, the kernel that an operator now has for a key of CUDA's serves the device.
class Route {
 public:
  /// `canRun` is asked at the first call. If it says no, the operator's CPU or portable kernel
  /// runs on the host. A kernel that the device has of its own goes on serving.
  Route(
      const c10::OperatorHandle& op,
      c10::DispatchKey cudaKey,
      c10::DispatchKey deviceKey,
      std::function<bool()> canRun);
  Route(const Route&) = delete;
  Route& operator=(const Route&) = delete;
  ~Route();

  /// Puts it in front of kernels that have been registered since.
  void renew();

 private:
  c10::OperatorHandle op_;
  c10::DispatchKey cudaKey_;
  c10::DispatchKey deviceKey_;
  std::function<bool()> canRun_;
  std::optional<c10::RegistrationHandleRAII> registration_;
};

enum class Substitution : std::uint8_t {
  ForCompiled, ///< The CPU's kernel ran for a compiled CUDA kernel.
  ForMissing, ///< It ran for an operator that has no CUDA kernel in this installation.
  ForPrebuilt, ///< Another kernel ran for a Python one that calls a prebuilt library.
};

/// Notes each operator of another library whose CPU kernel runs in its CUDA kernel's place.
FallbackHandler& cpuKernelsOfLibraries();

/// The first kind that is noted for an operator stays.
void noteSubstitution(const std::string& op, Substitution kind);

/// By operator, since the last call.
std::map<std::string, Substitution> takeSubstitutions();

} // namespace openreg::cuda_mode

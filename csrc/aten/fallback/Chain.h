/// Note [The fallback's chain]
///
/// The fallback stages a call on CPU tensors, and passes it down a chain of steps that ends in the
/// CPU's kernel. A step may change the arguments or the results, or compute the call itself. Each
/// comes from a handler, and their tiers give the order. See Note [Handlers].
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <span>

#include "runtime/Stream.h"
#include "runtime/handlers/LaunchHandler.h"

namespace openreg {

struct FallbackPlan;

struct HostCall {
  const FallbackPlan& plan;
  const c10::OperatorHandle& op;
  c10::DispatchKeySet keys; ///< They select the CPU's kernel.
  c10::Stack& stack; ///< Ends with the arguments, which the results replace.
  /// If set, results may be allocated on the device, for this stream, which saves copying them.
  const Stream* resultStream;

  /// Until the call has been computed.
  std::span<c10::IValue> arguments() const;
  /// Afterwards.
  std::span<c10::IValue> results() const;
};

/// Either calls `next()` or computes the call. It has finished with the arguments' memory when it
/// returns or throws.
using FallbackStep = std::function<void(const HostCall& call, Next next)>;

class FallbackHandler {
 public:
  /// The order of the chain.
  enum class Tier : std::uint8_t {
    Errors, ///< Reports the kernel's errors in the way that a GPU would.
    Dtypes, ///< Rewrites a call that the CPU's kernel would refuse.
    Strides, ///< Rewrites a call that it would get wrong.
    Numbers, ///< Rounds, or draws random numbers, as a GPU does.
    User, ///< Computes it in the way that the program has asked for.
    Remote, ///< Computes it in another process.
    Memory, ///< Chooses where the kernel allocates.
    Kernel, ///< Computes it faster than the CPU's kernel does.
  };

  explicit FallbackHandler(Tier tier) : tier(tier) {}
  virtual ~FallbackHandler() = default;

  /// Null if the handler leaves this operator alone. The answer is kept, so it must not change.
  virtual FallbackStep stepFor(const c10::OperatorHandle& op) = 0;

  const Tier tier;
};

extern constinit HandlerList<FallbackHandler> fallbackHandlers;

/// The steps of one operator, for one version of the list of handlers.
struct FallbackChain {
  struct Link {
    FallbackHandler::Tier tier;
    FallbackStep step;
  };

  FallbackHandler* const* handlers;
  std::vector<Link> links;
};

/// Whether a step of the tier `User` or `Remote` is in the call's chain. Such a step shows the
/// arguments to others.
bool isComputedElsewhere(const HostCall& call);

/// Passes the call down the whole chain.
void runChain(const HostCall& call);

/// Only through the steps that a CPU kernel cannot do without: the tiers `Dtypes`, `Strides` and
/// `Kernel`. For a call that is not the program's own, or that has passed the others already.
void runKernelSteps(const HostCall& call);

} // namespace openreg

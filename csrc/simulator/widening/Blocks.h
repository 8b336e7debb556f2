/// Runs an operator's float32 kernel for 16-bit floats, on a few samples at a time.
/// See Note [Half precision].
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <bitset>

namespace openreg::widening {

/// Of arguments or of results.
using Positions = std::bitset<32>;

/// How a call may be cut. The first tensor's dtype is the call's.
struct Blocking {
  /// The arguments whose first dimension is the batch, if they have three or more. Only one that
  /// `mayBeFloat` can broadcast. The others are widened whole. With none, the call is one block.
  Positions batched;
  /// The second dimension may be cut as well, into as many parts as this argument has.
  std::optional<size_t> heads;
  Positions mayBeFloat; ///< Arguments that may be in float32 already.
  Positions summed; ///< Results to which each block adds. The others are batched.
  Positions stayFloat; ///< Results that are not rounded.
};

/// Replaces the arguments on `stack` with the results, or returns false with `stack` as it was, for
/// a call that the CPU's own kernel should get or refuse. Only the results take device memory.
bool computeInBlocks(const c10::OperatorHandle& op, c10::Stack& stack, const Blocking& blocking);

} // namespace openreg::widening

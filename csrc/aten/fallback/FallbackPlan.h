/// What the fallback needs to know about an operator, worked out once from its schema.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <atomic>
#include <deque>
#include <string>
#include <vector>

#include "aten/fallback/Chain.h"
#include "aten/rules/Rules.h"

namespace openreg {

struct FallbackPlan {
  enum class Kind : std::uint8_t { Tensors, Generator, Device, Storage };

  /// An argument that has to be translated for the CPU.
  struct Argument {
    size_t position;
    std::string name;
    Kind kind;
    DeviceRule rule;
    bool read;
    bool written;
    std::optional<size_t> factor; ///< The position of a number that, if zero, has it ignored.

    /// Whether its values matter to a call with these arguments.
    bool isReadIn(c10::ArrayRef<c10::IValue> values) const {
      return read && !(factor && values[*factor].toScalar().equal(0));
    }
  };

  std::string op;
  std::vector<Argument> arguments;
  size_t argumentCount = 0;
  bool isAten = false;
  bool isFactory = false; ///< Its arguments, not its tensors, choose the kernel.
  Rule rule;

  // Chain.cpp keeps these.
  mutable std::deque<FallbackChain> chains;
  mutable std::atomic<const FallbackChain*> latestChain{nullptr};

  std::atomic<int64_t> calls{0};
  std::atomic<int64_t> nanoseconds{0};
  std::atomic<int64_t> bytes{0};
  std::atomic<bool> warned{false};
};

/// Valid for the rest of the process.
FallbackPlan& planFor(const c10::OperatorHandle& op);

} // namespace openreg

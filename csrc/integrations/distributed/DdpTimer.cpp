// DDP times some of its steps for its logs, and warns if a device gives it no timer.
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include "runtime/Device.h"

namespace openreg::distributed {
namespace {

/// Reads the host's clock. Events would be more exact, but reading them would make the host wait.
class DdpTimer final : public c10d::Timer {
 public:
  explicit DdpTimer(c10::Device /*device*/) {}

  std::optional<int64_t> measureDifference(Event start, Event end) override {
    const std::optional<int64_t> from = getTimestamp(start);
    const std::optional<int64_t> to = getTimestamp(end);
    if (!from || !to || *to < *from) { // The end is an earlier step's if backward was skipped.
      return std::nullopt;
    }
    return *to - *from;
  }
};

using c10d::RegistererTimerRegistry;
using c10d::TimerRegistry;
C10_REGISTER_TYPED_CLASS(TimerRegistry, kOpenReg, DdpTimer)

} // namespace
} // namespace openreg::distributed

/// Works out a call's results without running it, so that the host can allocate them and have the
/// daemon run the `out=` form in one exchange.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "aten/fallback/Executor.h"

namespace openreg::daemon {

class Forecast {
 public:
  struct Shape {
    std::vector<int64_t> sizes;
    std::vector<int64_t> strides;
    c10::ScalarType dtype;

    bool operator==(const Shape&) const = default;
  };
  using Shapes = std::vector<Shape>;

  explicit Forecast(const HostCall& call);

  /// Null if the call has to make its own results. Then pass them to `confirm`.
  const Shapes* results() const;

  /// Takes the call's arguments, and then a tensor for each result. Valid if there are `results`.
  const c10::OperatorHandle& outForm() const {
    return *outForm_; // NOLINT(bugprone-unchecked-optional-access)
  }

  /// A structured operator's meta function is the CPU's own. Python's meta kernels are written
  /// apart, often to match CUDA's strides, and are believed only after they have been right once.
  /// They can also restride a structured operator's results, if the arguments are strided.
  void confirm(c10::ArrayRef<c10::IValue> actual) const;

 private:
  struct Entry;
  std::optional<c10::OperatorHandle> outForm_;
  std::shared_ptr<Entry> entry_;
};

} // namespace openreg::daemon

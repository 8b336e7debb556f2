#include "integrations/testing/Gate.h"

#include <atomic>

#include "runtime/Launch.h"

namespace openreg::testing {

struct Gate::State {
  std::atomic<bool> isOpen{false};
};

Gate::Gate(const Stream& stream) : state_(std::make_shared<State>()) {
  submit(
      {.what = {.op = "openreg::hold"},
       .stream = stream,
       .kernel = makeKernel([state = state_] { state->isOpen.wait(false); }),
       .isDeferred = true});
}

Gate::~Gate() {
  open();
}

void Gate::open() {
  state_->isOpen = true;
  state_->isOpen.notify_all();
}

} // namespace openreg::testing

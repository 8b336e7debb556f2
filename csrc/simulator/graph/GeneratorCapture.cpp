// Saving and restoring a generator's state in a capture, as activation checkpointing does. Random
// operators draw at each replay, so both steps are recorded too, and meet in a slot.
#include <ATen/core/Generator.h>

#include <algorithm>
#include <mutex>

#include "runtime/Handler.h"
#include "runtime/Launch.h"

namespace openreg::graph {
namespace {

class GeneratorCapture final : public Handler {
 public:
  GeneratorCapture() : Handler(Tier::Service) {}

  void onGetState(
      const at::Generator& engine, c10::TensorImpl& state, const Stream& stream) override {
    const uint64_t capture = notify(&Handler::captureId, stream);
    if (capture == 0) {
      return;
    }
    const Slot slot = std::make_shared<at::Tensor>();
    record("get_state", engine, stream, [slot](at::Generator& each) { *slot = each.get_state(); });
    const std::scoped_lock lock(mutex_);
    std::erase_if(saved_, [](const Saved& each) { return each.state.expired(); });
    saved_.push_back({capture, WeakState(State::reclaim_copy(&state)), slot});
  }

  bool onSetState(
      const at::Generator& engine, const c10::TensorImpl& state, const Stream& stream) override {
    const uint64_t capture = notify(&Handler::captureId, stream);
    Slot slot;
    {
      const std::scoped_lock lock(mutex_);
      const auto found = std::ranges::find_if(saved_, [&](const Saved& each) {
        return each.capture == capture && each.state.lock().get() == &state;
      });
      if (found == saved_.end()) {
        return false;
      }
      slot = found->slot;
    }
    record("set_state", engine, stream, [slot](at::Generator& each) { each.set_state(*slot); });
    return true;
  }

 private:
  using State = c10::intrusive_ptr<c10::TensorImpl>;
  using WeakState = c10::weak_intrusive_ptr<c10::TensorImpl>;
  using Slot = std::shared_ptr<at::Tensor>;

  struct Saved {
    uint64_t capture;
    WeakState state; ///< What the program was given. It only names the slot.
    Slot slot;
  };

  template <typename Action>
  static void record(
      const char* name, at::Generator engine, const Stream& stream, const Action& action) {
    auto kernel = makeKernel([engine = std::move(engine), action]() mutable {
      const std::scoped_lock lock(engine.mutex());
      action(engine);
    });
    submit({.what = {name, {}, {}}, .stream = stream, .kernel = std::move(kernel), .onHost = true});
  }

  std::mutex mutex_;
  std::vector<Saved> saved_;
};

const bool generatorCaptureIsAttached = attach(*new GeneratorCapture());

} // namespace
} // namespace openreg::graph

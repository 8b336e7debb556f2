#include "simulator/graph/GeneratorStates.h"

#include <algorithm>

#include "runtime/Launch.h"

namespace openreg::graph {
namespace {

template <typename Action>
void launchOnEngine(
    const char* name, at::Generator engine, const Stream& stream, const Action& action) {
  auto kernel = makeKernel([engine = std::move(engine), action]() mutable {
    const std::scoped_lock lock(engine.mutex());
    action(engine);
  });
  submit({.what = {name, {}, {}}, .stream = stream, .kernel = std::move(kernel), .onHost = true});
}

} // namespace

void GeneratorStates::captureGet(
    uint64_t capture, const at::Generator& engine, c10::TensorImpl& state, const Stream& stream) {
  const Slot slot = std::make_shared<at::Tensor>();
  launchOnEngine(
      "get_state", engine, stream, [slot](at::Generator& each) { *slot = each.get_state(); });
  const auto held = c10::intrusive_ptr<c10::TensorImpl>::reclaim_copy(&state);
  const std::scoped_lock lock(mutex_);
  std::erase_if(saved_, [](const Saved& each) { return each.state.expired(); });
  saved_.push_back({capture, c10::weak_intrusive_ptr<c10::TensorImpl>(held), slot});
}

bool GeneratorStates::captureSet(
    uint64_t capture,
    const at::Generator& engine,
    const c10::TensorImpl& state,
    const Stream& stream) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(saved_, [&](const Saved& each) {
    return each.capture == capture && each.state.lock().get() == &state;
  });
  if (found == saved_.end()) {
    return false;
  }
  const Slot slot = found->slot;
  lock.unlock();
  launchOnEngine(
      "set_state", engine, stream, [slot](at::Generator& each) { each.set_state(*slot); });
  return true;
}

} // namespace openreg::graph

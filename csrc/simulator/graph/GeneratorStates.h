/// Saving and restoring a generator's state in a capture, as activation checkpointing does. Random
/// operators draw at each replay, so both steps are recorded too, and meet in a slot.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <mutex>

#include "runtime/Stream.h"

namespace openreg::graph {

class GeneratorStates {
 public:
  /// The program has just been given `state`.
  void captureGet(
      uint64_t capture, const at::Generator& engine, c10::TensorImpl& state, const Stream& stream);

  /// Returns false unless `state` was read during this capture.
  bool captureSet(
      uint64_t capture,
      const at::Generator& engine,
      const c10::TensorImpl& state,
      const Stream& stream);

 private:
  using Slot = std::shared_ptr<at::Tensor>;

  struct Saved {
    uint64_t capture;
    c10::weak_intrusive_ptr<c10::TensorImpl> state; ///< It only names the slot.
    Slot slot;
  };

  std::mutex mutex_;
  std::vector<Saved> saved_;
};

} // namespace openreg::graph

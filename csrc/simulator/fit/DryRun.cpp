#include "simulator/fit/DryRun.h"

#include <ATen/ops/from_blob.h>
#include <torch/library.h>

#include <algorithm>

#include "native/minimal/WindowTensor.h"
#include "runtime/Launch.h"
#include "runtime/Pointers.h"
#include "runtime/handlers/MemoryObserver.h"
#include "simulator/fit/DryFallback.h"
#include "simulator/fit/Flow.h"
#include "simulator/fit/Guesses.h"
#include "simulator/fit/HostWeights.h"
#include "simulator/fit/Launches.h"

namespace openreg::fit {
namespace {

/// See Note [Weights on the host].
void download(const Task& task, Next next) {
  const Contents source = worstInput(task.what);
  if (source != Contents::Real) {
    noteGuess(task.what.op, Guess::Kind::Read);
  }
  if (source != Contents::Blank) {
    next();
  } else if (task.copy->size > kSmallBytes) {
    zeroWithoutMemory(task.copy->to, task.copy->size);
  } else {
    const native::BareDispatch bare;
    const at::TensorBase& tensor = *task.what.reads.front();
    const auto count = static_cast<int64_t>(task.copy->size / tensor.itemsize());
    at::from_blob(task.copy->to, {count}, at::TensorOptions(tensor.dtype()))
        .fill_(guessFor(task.what.op, {}, tensor));
  }
}

/// A storage is being resized or cloned.
void copyStorage(const Memcpy& copy, Next next) {
  const Contents source = contentsOf(copy.from, copy.size);
  if (source != Contents::Blank) {
    next();
  }
  setContents(copy.to, source);
}

void runOrSkipKernel(const Task& task, Next next) {
  const Contents inputs = worstInput(task.what);
  if (inputs == Contents::Blank || !canWriteOutputs(task.what, Source::Inputs)) {
    task.stream.synchronize(); // Guesses are written from the host.
    noteOutputsSkipped(task.what);
    return;
  }
  next();
  task.stream.synchronize();
  noteOutputsComputed(task.what, inputs);
}

class DryRun final : public LaunchHandler, public MemoryObserver {
 public:
  DryRun() : LaunchHandler(Tier::Replace) {}

  void onLaunch(Task& task, Next next) override {
    watchFlow(task, [&] { runOrSkip(task, next); });
  }

  void onFree(void* pointer, c10::ArrayRef<Stream> /*recorded*/) override {
    setContents(pointer, Contents::Real);
  }

 private:
  static void runOrSkip(Task& task, Next next) {
    if (task.op != nullptr) {
      runOrSkipFallback(task, next);
    } else if (task.copy && attributesOf(task.copy->to).type != orMemoryTypeDevice) {
      download(task, next);
    } else if (task.copy && task.what.writes.empty()) {
      copyStorage(*task.copy, next);
    } else if (task.isDeferred || task.stack != nullptr) {
      next(); // Something waits for it, or for results that only it can make.
    } else {
      runOrSkipKernel(task, next);
    }
  }
};

/// How torch checks an argument's values, as `torch.distributions` does. A guess passes.
at::Tensor isAllTrue(const at::Tensor& checks) {
  const at::Tensor result = checks.all();
  return contentsOf(checks) == Contents::Real ? result : result.fill_(true);
}

} // namespace

void startDryRun() {
  static auto& dryRun = *new DryRun();
  launchHandlers.attach(dryRun);
  memoryObservers.attach(dryRun);
  skipCopiesOfWeights();
  static auto& library = *new torch::Library(
      torch::Library::IMPL, "aten", c10::DispatchKey::PrivateUse1, __FILE__, __LINE__);
  library.impl("_is_all_true", isAllTrue);
}

} // namespace openreg::fit

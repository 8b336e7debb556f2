#include "simulator/fit/DryRun.h"

#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <mutex>

#include "aten/fallback/Arguments.h"
#include "aten/fallback/FallbackPlan.h"
#include "native/minimal/WindowTensor.h"
#include "runtime/Launch.h"
#include "runtime/Pointers.h"
#include "simulator/fit/Shapes.h"
#include "simulator/fit/Values.h"
#include "simulator/sanitizer/Frontend.h"

namespace openreg::fit {
namespace {

using Tensors = c10::ArrayRef<const at::TensorBase*>;

Knowledge worstOf(Tensors tensors) {
  Knowledge worst = Knowledge::Known;
  for (const at::TensorBase* tensor : tensors) {
    worst = std::max(worst, knowledgeOf(*tensor));
  }
  return worst;
}

bool areWritable(Tensors tensors, bool random) {
  return std::ranges::all_of(tensors, [&](const auto* each) { return isWritable(*each, random); });
}

class DryRun final : public Handler {
 public:
  DryRun() : Handler(Tier::User) {}

  void onLaunch(Task& task, Next next) override {
    if (task.op != nullptr) {
      fallback(task, next);
    } else if (task.copy && attributesOf(task.copy->to).type != orMemoryTypeDevice) {
      download(task, next);
    } else if (task.copy && task.what.writes.empty()) { // A storage is being resized or cloned.
      const Knowledge source = knowledgeOf(task.copy->from, task.copy->size);
      source == Knowledge::Blank ? void() : next();
      setKnowledge(task.copy->to, source);
    } else if (task.isDeferred || task.stack != nullptr) {
      next(); // Something waits for it, or for results that only it can make.
    } else {
      kernel(task, next);
    }
  }

  void onFree(void* pointer, c10::ArrayRef<Stream> /*recorded*/) override {
    setKnowledge(pointer, Knowledge::Known);
  }

  std::mutex mutex;
  std::map<std::tuple<std::string, std::string, Doubt>, int64_t> doubts;
  std::atomic<bool> hasDownloaded{false};

 private:
  void doubt(std::string_view op, Doubt kind) {
    std::string line = sanitizer::frontend.callSite();
    const std::scoped_lock lock(mutex);
    ++doubts[{std::move(line), std::string(op), kind}];
  }

  void download(const Task& task, Next next) {
    const at::TensorBase* const source =
        task.what.reads.empty() ? nullptr : task.what.reads.front();
    const Knowledge knowledge = worstOf(task.what.reads);
    hasDownloaded = hasDownloaded || source == nullptr || source->numel() > 1;
    if (knowledge != Knowledge::Known) {
      doubt(task.what.op, Doubt::Value);
    }
    // A larger destination is fresh from the system, and reads as zeros without taking memory.
    constexpr size_t kLargestFilled = size_t{64} << 20U;
    if (knowledge != Knowledge::Blank) {
      next();
    } else if (task.copy->size <= kLargestFilled && source != nullptr) {
      const native::BareDispatch bare;
      const auto count = static_cast<int64_t>(task.copy->size / source->itemsize());
      at::from_blob(task.copy->to, {count}, at::TensorOptions(source->dtype()))
          .fill_(guessFor(task.what.op, {}, *source));
    }
  }

  static void skipWrites(const Launch& what) {
    for (const at::TensorBase* tensor : what.writes) {
      const bool isUpdated =
          std::ranges::any_of(what.reads, [&](const auto* read) { return read->is_same(*tensor); });
      // A flag such as GradScaler's, which is only ever raised, is as good as updated.
      const bool keeps = isUpdated || what.op.find("::_amp_") != std::string_view::npos;
      noteSkipped(
          *tensor, keeps ? std::nullopt : std::optional(guessFor(what.op, what.reads, *tensor)));
    }
  }

  static void kernel(const Task& task, Next next) {
    const Launch& what = task.what;
    const Knowledge inputs = worstOf(what.reads);
    const bool computes = inputs != Knowledge::Blank && areWritable(what.writes, /*random=*/false);
    computes ? next() : void();
    task.stream.synchronize(); // What follows writes from the host.
    if (!computes) {
      skipWrites(what);
      return;
    }
    for (const at::TensorBase* tensor : what.writes) {
      noteComputed(*tensor, inputs);
    }
  }

  void fallback(Task& task, Next next) {
    const Launch& what = task.what;
    const FallbackPlan& plan = planFor(*task.op);
    c10::Stack& stack = *task.stack;
    const size_t base = stack.size() - plan.argumentCount;
    const Knowledge inputs = worstOf(what.reads);
    const bool random =
        std::ranges::count(
            plan.arguments, FallbackPlan::Kind::Generator, &FallbackPlan::Argument::kind) > 0;
    // Guesses make bad indices, and would settle a size.
    const bool needsTruth = !plan.rule.fact("asserts").empty() || picksIndex(what.op) ||
        task.op->hasTag(at::Tag::dynamic_output_shape);
    bool computes = inputs <= (needsTruth ? Knowledge::Known : Knowledge::Guessed) &&
        areWritable(what.writes, random);

    std::exception_ptr failure;
    const auto arguments = torch::jit::last(stack, plan.argumentCount);
    const auto shapes =
        staysOnDevice(plan, what, arguments) ? findShapes(*task.op, arguments, failure) : nullptr;
    if (shapes != nullptr) {
      // The bound of a size is no reason to skip a call that has what it needs to find the size.
      for (const c10::IValue& result : shapes->results) {
        forEachTensor(result, [&](const at::Tensor& meta) {
          computes = computes && (isSmall(meta, random) || shapes->isUpperBound);
        });
      }
    } else if (inputs == Knowledge::Blank || !areWritable(what.writes, random)) {
      throwIfMistake(failure);
      doubt(what.op, Doubt::Computed);
    }

    if (computes || shapes == nullptr) {
      next();
      for (const at::TensorBase* tensor : what.writes) {
        noteComputed(*tensor, inputs);
      }
      for (const c10::IValue& result : c10::ArrayRef(stack).slice(base)) {
        forEachTensor(result, [&](const at::Tensor& tensor) { noteComputed(tensor, inputs); });
        if ((result.isBool() || result.isScalar()) && inputs != Knowledge::Known) {
          doubt(what.op, Doubt::Value);
        }
      }
      return;
    }
    task.stream.synchronize();
    c10::Stack results = allocateResults(*shapes, arguments);
    skipWrites(what);
    for (const c10::IValue& result : results) {
      forEachTensor(result, [&](const at::Tensor& tensor) {
        if (std::ranges::none_of(
                what.writes, [&](const auto* each) { return each->is_same(tensor); })) {
          noteSkipped(tensor, guessFor(what.op, what.reads, tensor));
        }
      });
    }
    if (shapes->isUpperBound) {
      doubt(what.op, results.front().isTensor() ? Doubt::Shape : Doubt::Value);
    }
    task.what.reads = {};
    stack.resize(base);
    std::ranges::move(results, std::back_inserter(stack));
  }

  /// Whether the call has only plain tensors, and gives nothing to the host.
  static bool staysOnDevice(
      const FallbackPlan& plan, const Launch& what, c10::ArrayRef<c10::IValue> arguments) {
    bool stays = !plan.rule.hostResults &&
        (what.reads.empty() || !what.reads.front()->is_cpu() || what.reads.front()->dim() == 0);
    for (const c10::IValue& value : arguments) {
      stays =
          stays && !value.isStorage() && (!value.isDevice() || value.toDevice().is_privateuseone());
      forEachTensor(value, [&](const at::Tensor& tensor) {
        stays = stays && tensor.key_set().has(c10::DispatchKey::Dense);
      });
    }
    return stays;
  }

  /// A meta kernel's error is the program's, unless it says that it lacks something.
  static void throwIfMistake(const std::exception_ptr& failure) {
    try {
      failure ? std::rethrow_exception(failure) : void();
    } catch (const c10::NotImplementedError&) { // NOLINT(*-empty-catch)
    } catch (const std::exception& error) {
      const std::string_view text = error.what();
      if (!text.starts_with("NotImplementedError") && text.find("fake impl") == text.npos &&
          text.find("meta tensor") == text.npos) {
        throw;
      }
    }
  }
};

DryRun& dryRun() {
  static auto& instance = *new DryRun();
  return instance;
}

} // namespace

void startDryRun() {
  attach(dryRun());
}

std::map<std::tuple<std::string, std::string, Doubt>, int64_t> doubts() {
  const std::scoped_lock lock(dryRun().mutex);
  return dryRun().doubts;
}

bool hasDownloaded() {
  return dryRun().hasDownloaded;
}

} // namespace openreg::fit

#include "simulator/fit/DryFallback.h"

#include "aten/fallback/Arguments.h"
#include "aten/fallback/FallbackPlan.h"
#include "simulator/cuda_rules/CudaRules.h"
#include "simulator/fit/Guesses.h"
#include "simulator/fit/Launches.h"
#include "simulator/fit/Shapes.h"
#include "simulator/fit/Sparse.h"

namespace openreg::fit {
namespace {

using c10::IValue;

/// A meta kernel's error is the program's, unless it says that the kernel itself is missing.
/// Python's kernels tell that only in words.
void throwIfMistake(const std::exception_ptr& failure) {
  if (!failure) {
    return;
  }
  try {
    std::rethrow_exception(failure);
  } catch (const c10::NotImplementedError&) { // NOLINT(*-empty-catch)
  } catch (const std::exception& error) {
    const std::string_view text = error.what();
    if (!text.starts_with("NotImplementedError") && text.find("fake impl") == text.npos &&
        text.find("meta tensor") == text.npos) {
      throw;
    }
  }
}

class DryCall {
 public:
  DryCall(Task& task, Next next)
      : task_(task),
        next_(next),
        plan_(planFor(*task.op)),
        base_(task.stack->size() - plan_.argumentCount),
        arguments_(torch::jit::last(*task.stack, plan_.argumentCount).vec()),
        inputs_(worstInput(task.what)) {}

  void run() {
    switch (classifySparse(*task_.op, arguments_)) {
      case SparseCall::None:
        if (staysOnDevice()) {
          computeOrUseShapes();
        } else {
          computeForWantOfShapes();
        }
        break;
      case SparseCall::Metadata:
        next_();
        break;
      case SparseCall::Validation:
        if (inputs_ == Contents::Real) {
          next_();
        } else {
          finishWith({});
        }
        break;
      case SparseCall::DenseResult:
        computeOrUseShapes();
        break;
      case SparseCall::BoundedResult:
        if (inputs_ == Contents::Real) {
          compute();
        } else {
          noteGuess(plan_.op, Guess::Kind::BoundedSize);
          task_.stream.synchronize();
          finishWith({allocateAtBound(*task_.op, arguments_)});
        }
        break;
      case SparseCall::SparseProduct:
        if (inputs_ != Contents::Real) { // With equal indices, computing it would take for ever.
          noteGuess(plan_.op, Guess::Kind::UnboundedSize);
          TORCH_CHECK(false, "A dry run cannot size a product of sparse tensors that it guessed.");
        }
        compute();
        break;
      case SparseCall::Other:
        computeForWantOfShapes();
        if (inputs_ != Contents::Real && !keepsPattern(arguments_, results())) {
          noteGuess(plan_.op, Guess::Kind::UnboundedSize);
        }
        break;
    }
  }

 private:
  void computeOrUseShapes() {
    std::exception_ptr failure;
    const std::shared_ptr<const Shapes> shapes = findShapes(*task_.op, arguments_, failure);
    if (shapes == nullptr) {
      if (!hasSmallArguments()) {
        throwIfMistake(failure);
      }
      computeForWantOfShapes();
    } else if (!isWorthComputing(*shapes)) {
      skip(*shapes);
    } else if (inputs_ == Contents::Real) {
      compute();
    } else {
      computeUnlessGuessIsRefused(*shapes);
    }
  }

  bool isWorthComputing(const Shapes& shapes) const {
    if (!hasSmallArguments()) {
      return false;
    }
    if (shapes.sizes != Sizes::Exact) { // Real inputs give the real size.
      return inputs_ == Contents::Real;
    }
    bool areSmall = true;
    for (const IValue& result : shapes.call.stack) {
      forEachTensor(result, [&](const at::Tensor& meta) { areSmall &= isSmall(meta, source()); });
    }
    return areSmall && (inputs_ == Contents::Real || (canTakeGuesses() && !isStandIn()));
  }

  /// One that stands in for attention or a library's kernel. It would slowly make more guesses.
  bool isStandIn() const {
    return plan_.op.starts_with("openreg::_");
  }

  /// Guesses make bad indices and singular matrices, and would settle a size.
  bool canTakeGuesses() const {
    const auto isStatus = [](const c10::Argument& result) { return result.name() == "info"; };
    const rules::CudaRule* const rule = rules::findCudaRule(*task_.op);
    const bool checksValues = rule != nullptr && !std::empty(rule->asserts);
    return !checksValues && !picksIndex(plan_.op) &&
        !task_.op->hasTag(at::Tag::dynamic_output_shape) &&
        std::ranges::none_of(task_.op->schema().returns(), isStatus) &&
        std::ranges::none_of(task_.op->schema().arguments(), isStatus);
  }

  bool hasSmallArguments() const {
    return inputs_ != Contents::Blank && canWriteOutputs(task_.what, source());
  }

  Source source() const {
    const auto isGenerator = [](const FallbackPlan::Argument& argument) {
      return argument.kind == FallbackPlan::Kind::Generator;
    };
    return std::ranges::any_of(plan_.arguments, isGenerator) ? Source::Generator : Source::Inputs;
  }

  /// Whether the call has only plain tensors, and gives nothing to the host.
  bool staysOnDevice() const {
    const c10::ArrayRef<const at::TensorBase*> reads = task_.what.reads;
    const bool startsOnHost = !reads.empty() && reads.front()->is_cpu() && reads.front()->dim() > 0;
    bool stays = !plan_.rule.hostResults && !startsOnHost;
    for (const IValue& value : arguments_) {
      stays &= !value.isStorage() && (!value.isDevice() || value.toDevice().is_privateuseone());
      forEachTensor(value, [&](const at::Tensor& tensor) {
        stays &= tensor.key_set().has(c10::DispatchKey::Dense);
      });
    }
    return stays;
  }

  void compute() {
    next_();
    noteOutputsComputed(task_.what, inputs_);
    for (const IValue& result : results()) {
      forEachTensor(result, [&](const at::Tensor& tensor) { noteComputed(tensor, inputs_); });
      if ((result.isBool() || result.isScalar()) && inputs_ != Contents::Real) {
        noteGuess(plan_.op, Guess::Kind::Read);
      }
    }
  }

  /// The meta kernel has taken the call, so an error now is most likely about the values.
  void computeUnlessGuessIsRefused(const Shapes& shapes) {
    try {
      compute();
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const c10::NotImplementedError&) {
      throw;
    } catch (const c10::Error&) {
      task_.what.reads = {}; // They were on the stack, which the attempt has changed.
      skip(shapes);
    }
  }

  void computeForWantOfShapes() {
    if (!hasSmallArguments()) {
      noteGuess(plan_.op, Guess::Kind::Computed);
      task_.stream.synchronize();
      for (const at::TensorBase* tensor : task_.what.reads) {
        clearIfBlank(*tensor);
      }
    }
    compute();
    if (inputs_ != Contents::Real && task_.op->hasTag(at::Tag::dynamic_output_shape)) {
      noteGuess(plan_.op, Guess::Kind::UnboundedSize);
    }
  }

  void skip(const Shapes& shapes) {
    const Launch& what = task_.what;
    task_.stream.synchronize(); // Guesses are written from the host.
    c10::Stack results = shapes.call.allocateResults(arguments_);
    noteOutputsSkipped(what);
    for (const IValue& result : results) {
      forEachTensor(result, [&](const at::Tensor& tensor) {
        if (!isAmong(tensor, what.writes)) {
          noteSkipped(tensor, guessFor(what.op, what.reads, tensor));
        }
      });
    }
    if (shapes.sizes == Sizes::Unbounded) {
      noteGuess(plan_.op, Guess::Kind::UnboundedSize);
    } else if (shapes.sizes == Sizes::UpperBound) {
      noteGuess(plan_.op, results.front().isBool() ? Guess::Kind::Read : Guess::Kind::BoundedSize);
    }
    finishWith(std::move(results));
  }

  void finishWith(c10::Stack results) {
    task_.what.reads = {};
    task_.stack->resize(base_);
    std::ranges::move(results, std::back_inserter(*task_.stack));
  }

  c10::ArrayRef<IValue> results() const {
    return c10::ArrayRef(*task_.stack).slice(base_);
  }

  Task& task_;
  Next next_;
  const FallbackPlan& plan_;
  size_t base_; ///< Where the arguments, and later the results, begin on the task's stack.
  c10::Stack arguments_; ///< A copy, since computing replaces them.
  Contents inputs_;
};

} // namespace

void runOrSkipFallback(Task& task, Next next) {
  DryCall(task, next).run();
}

} // namespace openreg::fit

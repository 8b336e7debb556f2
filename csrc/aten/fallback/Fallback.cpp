#include "aten/fallback/Fallback.h"

#include <c10/core/impl/LocalDispatchKeySet.h>

#include <chrono>

#include "aten/fallback/Arguments.h"
#include "aten/fallback/Chain.h"
#include "aten/fallback/FallbackPlan.h"
#include "aten/fallback/StandIns.h"
#include "runtime/Device.h"
#include "runtime/Generator.h"
#include "runtime/HostSync.h"
#include "runtime/Launch.h"

namespace openreg {
namespace {

using c10::DispatchKey;
using c10::DispatchKeySet;
using c10::IValue;
using Kind = FallbackPlan::Kind;

std::atomic<FallbackMode>& mode() {
  static std::atomic<FallbackMode> current{settings().fallback};
  return current;
}

std::atomic<bool> isMeasuring{false};
const Staging* offeredStaging = nullptr;

/// Where a call runs, and where its results go.
struct Placement {
  c10::DeviceIndex device;
  bool resultsOnHost;
};

Placement place(const FallbackPlan& plan, c10::ArrayRef<IValue> arguments) {
  DeviceCheck check(plan.op);
  std::optional<c10::Device> requested;
  for (const FallbackPlan::Argument& argument : plan.arguments) {
    const IValue& value = arguments[argument.position];
    if (value.isDevice()) {
      requested = value.toDevice();
    }
    forEachTensor(
        value, [&](const at::Tensor& tensor) { check.add(tensor, argument.name, argument.rule); });
  }
  if (requested && requested->is_privateuseone()) {
    return {resolveDevice(requested->index()), false};
  }
  return {
      resolveDevice(check.device()),
      requested.has_value() || check.decidedByHost() || plan.rule.hostResults};
}

void report(FallbackPlan& plan) {
  const FallbackMode current = mode().load(std::memory_order_relaxed);
  TORCH_CHECK_NOT_IMPLEMENTED(
      current != FallbackMode::Error, plan.op,
      " has no native openreg kernel, and OPENREG_FALLBACK=error forbids running the CPU's.");
  plan.calls.fetch_add(1, std::memory_order_relaxed);
  if (current == FallbackMode::Warn && !plan.warned.exchange(true)) {
    TORCH_WARN(plan.op, " has no native openreg kernel, and falls back to the CPU's.");
  }
}

/// One call, from the device's arguments to the device's results.
class Call {
 public:
  Call(const FallbackPlan& plan, c10::Stack& stack, Placement placement)
      : plan_(plan),
        stack_(stack),
        base_(stack.size() - plan.argumentCount),
        placement_(placement),
        stream_(currentStream(placement.device)),
        // What stays on the host must not point into device memory.
        staging_(placement.resultsOnHost ? copyStaging() : currentStaging()),
        standIns_(staging_) {}

  /// Handlers are offered the call itself only if it is the operator's CPU kernel that would run.
  void run(const c10::OperatorHandle& op, ExecutorRef executor, bool isFallback) {
    const Condition sync = plan_.rule.sync;
    const bool syncs = sync != nullptr && sync({torch::jit::last(stack_, plan_.argumentCount)});
    if (syncs) {
      declareSync(plan_.op);
    }
    TensorRefs reads;
    prepareArguments(reads);
    TensorRefs writes;
    for (const at::Tensor& tensor : written_) {
      writes.push_back(&tensor);
    }
    // LITERALINCLUDE START: fallback-steps.
    Task task{{plan_.op, reads, writes, LaunchKind::Fallback}, stream_};
    task.op = isFallback ? &op : nullptr;
    task.stack = &stack_;
    submitHostWork(task, [&] {
      translateArguments();
      compute(op, executor);
      translateResults();
    });
    // LITERALINCLUDE END: fallback-steps.
    for (const Stream& other : otherStreams_) {
      other.wait(stream_);
    }
    if (syncs) {
      finishSync(stream_);
    }
  }

  size_t traffic() const {
    return standIns_.traffic();
  }

 private:
  using TensorRefs = c10::SmallVector<const at::TensorBase*, 8>;

  void prepareArguments(TensorRefs& reads) {
    const c10::ArrayRef<IValue> values = torch::jit::last(stack_, plan_.argumentCount);
    for (const FallbackPlan::Argument& argument : plan_.arguments) {
      forEachTensor(values[argument.position], [&](const at::Tensor& tensor) {
        if (argument.isReadIn(values)) {
          reads.push_back(&tensor);
        }
        if (!tensor.is_privateuseone()) {
          return;
        }
        if (tensor.get_device() != placement_.device) {
          stream_.wait(otherStreams_.emplace_back(currentStream(tensor.device().index())));
        }
        if (argument.written) {
          written_.push_back(tensor);
          if (tensor.has_storage()) {
            tensor.storage().mutable_data(); // A copy-on-write storage makes its copy now.
          }
        }
      });
    }
  }

  void translateArguments() {
    for (const FallbackPlan::Argument& argument : plan_.arguments) {
      IValue& value = stack_[base_ + argument.position];
      switch (argument.kind) {
        case Kind::Tensors:
          value = mapTensors(value, [&](const at::Tensor& tensor) {
            at::Tensor host = tensor.is_privateuseone() ? standIns_.toHost(tensor) : tensor;
            keys_ = keys_ | host.key_set();
            return host;
          });
          break;
        case Kind::Generator:
          if (!placement_.resultsOnHost) {
            value = engineOf(value.toOptional<at::Generator>(), placement_.device);
          }
          break;
        case Kind::Device:
          if (value.isDevice() && value.toDevice().is_privateuseone()) {
            value = c10::Device(c10::kCPU);
          }
          break;
        case Kind::Storage:
          if (value.isStorage() && value.toStorage().device().is_privateuseone()) {
            value = standIns_.toHost(value.toStorage());
          }
          break;
      }
    }
  }

  void compute(const c10::OperatorHandle& op, ExecutorRef executor) {
    // The device's call has been through autograd and autocast. The operators that the CPU kernel
    // calls in turn must not go through them again.
    const c10::impl::ExcludeDispatchKeyGuard belowAutograd(
        c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset);
    constexpr DispatchKeySet kBackendKeys(DispatchKeySet::FULL_AFTER, DispatchKey::BackendSelect);
    const DispatchKeySet keys = (keys_ & kBackendKeys) | DispatchKeySet(DispatchKey::CPU);
    executor(
        {plan_, op, plan_.isFactory ? keys.add(DispatchKey::BackendSelect) : keys, stack_,
         staging_.sharesMemory() ? &stream_ : nullptr});
  }

  void translateResults() {
    standIns_.followResizes();
    for (const at::Tensor& tensor : written_) {
      standIns_.writeBack(tensor);
    }
    if (!placement_.resultsOnHost) {
      for (size_t index = base_; index < stack_.size(); ++index) {
        stack_[index] = mapTensors(
            stack_[index], [&](const at::Tensor& tensor) { return standIns_.toDevice(tensor); });
      }
    }
  }

  const FallbackPlan& plan_;
  c10::Stack& stack_;
  size_t base_; ///< Where the arguments, and later the results, begin in `stack_`.
  Placement placement_;
  Stream stream_;
  /// Of arguments that may be on another device. As for a copy, each side waits for the other.
  std::vector<Stream> otherStreams_;
  const Staging& staging_;
  StandIns standIns_;
  c10::SmallVector<at::Tensor, 4> written_;
  DispatchKeySet keys_;
};

} // namespace

void fallback(const c10::OperatorHandle& op, c10::Stack* stack) {
  lazyInit();
  FallbackPlan& plan = planFor(op);
  const Placement placement = place(plan, torch::jit::last(*stack, plan.argumentCount));
  const DeviceGuard guard(placement.device);
  report(plan);
  Call call(plan, *stack, placement);
  if (C10_LIKELY(!isMeasuring.load(std::memory_order_relaxed))) {
    call.run(op, runChain, /*isFallback=*/true);
    return;
  }
  const auto start = std::chrono::steady_clock::now();
  call.run(op, runChain, /*isFallback=*/true);
  plan.nanoseconds += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  plan.bytes += static_cast<int64_t>(call.traffic());
}

const Staging& currentStaging() {
  const bool copies = mode().load(std::memory_order_relaxed) == FallbackMode::Copy;
  return copies || offeredStaging == nullptr ? copyStaging() : *offeredStaging;
}

bool offerStaging(const Staging& staging) {
  offeredStaging = &staging;
  return true;
}

void measureFallbacks() {
  isMeasuring = true;
}

void runOnHost(const c10::OperatorHandle& op, c10::Stack& stack, ExecutorRef executor) {
  lazyInit();
  const FallbackPlan& plan = planFor(op);
  const Placement placement = place(plan, torch::jit::last(stack, plan.argumentCount));
  const DeviceGuard guard(placement.device);
  Call(plan, stack, placement).run(op, executor, /*isFallback=*/false);
}

FallbackMode exchangeFallbackMode(FallbackMode next) {
  return mode().exchange(next);
}

} // namespace openreg

#include "simulator/cuda_mode/DeviceAsserts.h"

#include <c10/util/env.h>

#include <iostream>
#include <mutex>

#include "aten/fallback/Arguments.h"
#include "aten/fallback/FallbackPlan.h"
#include "runtime/Error.h"
#include "runtime/handlers/LaunchHandler.h"
#include "runtime/handlers/MemoryObserver.h"
#include "runtime/handlers/StreamObserver.h"
#include "simulator/CallSite.h"
#include "simulator/MetaCall.h"
#include "simulator/cuda_rules/CudaRules.h"

namespace openreg::cuda_mode {
namespace {

using at::Tensor;

/// Attached from the failure until the device is revived.
class DeadDevice final : public LaunchHandler, public StreamObserver, public MemoryObserver {
 public:
  DeadDevice() : LaunchHandler(Tier::Check) {}

  /// Only the first failure counts, since on a GPU no later kernel would have run.
  void die(int code, const std::string& summary, const std::string& failure) {
    const std::scoped_lock lock(mutex_);
    if (!failure_) {
      failure_ = failure;
      code_ = code;
      summary_ = summary;
      std::cerr << (code == kAssertCode ? "Assertion" : "A kernel") << " failed on the device. "
                << failure << '\n';
      launchHandlers.attach(*this);
      streamObservers.attach(*this);
      memoryObservers.attach(*this);
    }
  }

  std::optional<std::string> revive() {
    const std::scoped_lock lock(mutex_);
    launchHandlers.detach(*this);
    streamObservers.detach(*this);
    memoryObservers.detach(*this);
    const auto failure = std::exchange(failure_, std::nullopt);
    return isReported_.exchange(false) ? std::nullopt : failure;
  }

  void report() {
    const std::scoped_lock lock(mutex_);
    if (failure_) {
      isReported_ = true;
      throwAcceleratorError(
          code_,
          summary_ + "\n" + *failure_ +
              "\nAs on a GPU, the device stays unusable for the rest of the process.");
    }
  }

  void beforeSync(std::string_view /*op*/) override {
    report();
  }

  void beforeAllocate(size_t /*size*/, c10::DeviceIndex /*device*/) override {
    repeat();
  }

  void onLaunch(Task& /*task*/, Next next) override {
    repeat();
    next();
  }

 private:
  void repeat() {
    if (isReported_) {
      report();
    }
  }

  std::mutex mutex_;
  std::optional<std::string> failure_;
  int code_ = 0;
  std::string summary_;
  std::atomic<bool> isReported_{false};
};

DeadDevice& deadDevice() {
  static auto& device = *new DeadDevice();
  return device;
}

bool isAssert(std::string_view message, const rules::CudaRule& rule) {
  const auto has = [&](std::string_view text) { return message.find(text) != message.npos; };
  // Every index into an empty dimension is wrong, which the host can tell.
  return std::ranges::any_of(rule.asserts, has) && !has("with size 0") &&
      !has("Boolean value of Tensor");
}

/// The CPU's message often leaves out the value. It is in the indices, or else the first tensor.
std::string describeValues(const c10::FunctionSchema& schema, const c10::Stack& arguments) {
  std::string text;
  bool isFirst = true;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = schema.arguments()[i].name();
    forEachTensor(arguments[i], [&](const Tensor& tensor) {
      const bool selects = name == "index" || name == "indices" || name == "target";
      const bool hasRange = tensor.layout() == at::kStrided && tensor.numel() > 0 &&
          !tensor.is_complex() && !tensor.is_quantized();
      if ((selects || isFirst) && hasRange) {
        const Tensor values = tensor.to(tensor.is_floating_point() ? at::kDouble : at::kLong);
        text += c10::str(
            "\n  ", name, " has shape ", tensor.sizes(), " and values from ", values.min().item(),
            " to ", values.max().item());
      }
      isFirst = false;
    });
  }
  return text;
}

/// What the operator would have returned, with zeros for values. Throws if that is unknown.
c10::Stack blankResults(const c10::OperatorHandle& op, const c10::Stack& arguments) {
  if (op.schema().returns().empty()) {
    return {};
  }
  MetaCall meta(arguments, c10::kCPU);
  meta.run(op);
  const bool resizes = meta.resizes(arguments);
  c10::Stack results = meta.allocateResults(arguments);
  for (const c10::IValue& value : results) {
    forEachTensor(value, [&](const Tensor& result) {
      const auto isResult = [&](const c10::IValue& each) { return each.isSameIdentity(result); };
      if (resizes || std::ranges::none_of(arguments, isResult)) {
        result.zero_();
      }
    });
  }
  return results;
}

void deferAsserts(const rules::CudaRule& rule, const HostCall& call, Next compute) {
  const size_t base = call.stack.size() - call.plan.argumentCount;
  const c10::Stack arguments = torch::jit::last(call.stack, call.plan.argumentCount).vec();
  std::string message;
  try {
    compute();
    return;
  } catch (const c10::Error& error) {
    message = error.what_without_backtrace();
    if (!isAssert(message, rule)) {
      throw;
    }
  }
  DeadDevice& device = deadDevice();
  device.die(
      kAssertCode, kAssertSummary,
      c10::str(
          call.plan.op, " at ", callSite(Skip::Libraries), ": ", message,
          describeValues(call.op.schema(), arguments)));
  reportIfBlocking();
  try {
    c10::Stack results = blankResults(call.op, arguments);
    call.stack.resize(base);
    std::ranges::move(results, std::back_inserter(call.stack));
  } catch (const std::exception&) { // A GPU may report it this early too.
    device.report();
    throw;
  }
}

struct DeviceAsserts final : FallbackHandler {
  DeviceAsserts() : FallbackHandler(Tier::Errors) {}

  FallbackStep stepFor(const c10::OperatorHandle& op) override {
    const rules::CudaRule* const rule = rules::findCudaRule(op);
    if (rule == nullptr || std::empty(rule->asserts)) {
      return nullptr;
    }
    return [rule](const HostCall& call, Next next) { deferAsserts(*rule, call, next); };
  }
};

} // namespace

FallbackHandler& deviceAsserts() {
  static auto& handler = *new DeviceAsserts();
  return handler;
}

void failDevice(int code, const std::string& summary, const std::string& details) {
  deadDevice().die(code, summary, details);
}

void reportIfBlocking() {
  if (c10::utils::get_env("CUDA_LAUNCH_BLOCKING") == "1") {
    deadDevice().report();
  }
}

std::optional<std::string> revive() {
  return deadDevice().revive();
}

} // namespace openreg::cuda_mode

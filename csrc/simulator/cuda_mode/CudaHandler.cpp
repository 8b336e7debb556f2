#include "simulator/cuda_mode/CudaHandler.h"

#include <ATen/Context.h>
#include <c10/util/env.h>

#include <numeric>
#include <sstream>

#include "simulator/cuda_mode/CudaKernels.h"
#include "simulator/cuda_mode/DeviceAsserts.h"

namespace openreg::cuda_mode {
namespace {

std::atomic<bool> ignoresEmpty{false};

/// Of the quantized operators on plain tensors, CUDA has only the embedding bags.
bool isMissingOnCuda(const HostCall& call) {
  const std::string& name = call.op.operator_name().name;
  return !call.plan.rule.fact("missing").empty() ||
      (name.starts_with("quantized::") && !name.starts_with("quantized::embedding_bag") &&
       call.keys.highestPriorityTypeId() == c10::DispatchKey::CPU);
}

/// `condition` is "always", or an argument's name and then the values for which it holds.
bool holdsFor(std::string_view condition, const HostCall& call) {
  const std::vector<std::string_view> words = c10::split(condition, ' ');
  const auto position = call.op.schema().argumentIndexWithName(words.front());
  if (!position) {
    return condition == "always";
  }
  const c10::IValue& value = torch::jit::peek(call.stack, *position, call.plan.argumentCount);
  std::string text = value.isString() ? value.toStringRef() : "";
  if (value.isTensor() && value.toTensor().defined()) {
    text = c10::toString(value.toTensor().scalar_type());
  } else if (value.isInt() || value.isBool()) {
    text = c10::str(value);
  }
  return std::find(words.begin() + 1, words.end(), text) != words.end();
}

class CudaHandler final : public Handler {
 public:
  CudaHandler() : Handler(Tier::Service) {}

  const char* alias() override {
    return "CUDA";
  }

  int hiddenDevices(int count) override {
    return count - static_cast<int>(visibleDevices(count).size());
  }

  void intercept(const HostCall& call, Next next) override {
    const Rule& rule = call.plan.rule;
    const std::string& name = call.op.operator_name().name;
    TORCH_CHECK_NOT_IMPLEMENTED(
        !isMissingOnCuda(call), "Could not run '", name,
        "' with arguments from the 'CUDA' backend. Only the CPU has this kernel.");
    if (at::globalContext().deterministicAlgorithms()) {
      const std::string_view condition = rule.fact("nondeterministic");
      if (!condition.empty() && holdsFor(condition, call)) {
        at::Context::alertNotDeterministic(name.substr(name.rfind(':') + 1) + "_cuda");
      }
    }
    if (!call.plan.isAten && call.op.hasKernelForDispatchKey(c10::DispatchKey::CPU)) {
      noteCpuKernel(call.op);
    }
    const std::string_view texts = rule.fact("asserts");
    texts.empty() ? next() : deferAsserts(call, texts, next);
  }
};

} // namespace

Handler& cudaHandler() {
  static auto& handler = *new CudaHandler();
  return handler;
}

std::vector<int> visibleDevices(int count) {
  const auto setting = c10::utils::get_env("CUDA_VISIBLE_DEVICES");
  std::vector<int> visible;
  if (!setting || (setting->empty() && ignoresEmpty)) {
    visible.resize(count);
    std::iota(visible.begin(), visible.end(), 0);
    return visible;
  }
  // CUDA stops at the first entry that is not a device, and a repeated one hides them all.
  for (const std::string_view entry : c10::split(*setting, ',')) {
    int device = -1;
    if (!(std::istringstream(std::string(entry)) >> device) || device < 0 || device >= count) {
      break;
    }
    if (std::ranges::count(visible, device) > 0) {
      return {};
    }
    visible.push_back(device);
  }
  return visible;
}

void ignoreEmptyVisibility(bool ignores) {
  ignoresEmpty = ignores;
}

} // namespace openreg::cuda_mode

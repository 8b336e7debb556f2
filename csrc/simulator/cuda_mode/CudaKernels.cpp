#include "simulator/cuda_mode/CudaKernels.h"

#include <algorithm>
#include <list>
#include <mutex>

#include "aten/fallback/Fallback.h"
#include "aten/rules/Rules.h"
#include "runtime/handlers/StartObserver.h"

namespace openreg::cuda_mode {
namespace {

struct Substitutions {
  std::mutex mutex;
  std::map<std::string, Substitution> byOperator;
};

Substitutions& substitutions() {
  static auto& instance = *new Substitutions();
  return instance;
}

struct RoutedKernel final : c10::OperatorKernel {
  RoutedKernel(
      c10::SafeKernelFunction cuda,
      std::optional<c10::SafeKernelFunction> earlier,
      std::function<bool()> canRun)
      : cuda(std::move(cuda)), earlier(std::move(earlier)), canRun(std::move(canRun)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    if (!isDecided) {
      runs = canRun();
      isDecided = true;
    }
    if (runs) {
      cuda.callBoxed(op, keys, stack);
      return;
    }
    noteSubstitution(op.operator_name().name, Substitution::ForPrebuilt);
    if (earlier) {
      earlier->callBoxed(op, keys, stack);
    } else {
      fallback(op, stack);
    }
  }

  c10::SafeKernelFunction cuda;
  std::optional<c10::SafeKernelFunction> earlier; ///< Absent if the substitute runs on the host.
  std::function<bool()> canRun;
  std::atomic<bool> isDecided{false};
  std::atomic<bool> runs{false};
};

/// A portable kernel would take its temporaries from the device, where CUDA's kernel has none of
/// them. So it runs on the host, as a CPU kernel does, unless it has to return a view.
bool substitutesOnHost(const c10::OperatorHandle& op, c10::DispatchKey deviceKey) {
  const auto isView = [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !result.alias_info()->isWrite();
  };
  return deviceKey == c10::DispatchKey::PrivateUse1 && !op.hasKernelForDispatchKey(deviceKey) &&
      std::ranges::none_of(op.schema().returns(), isView);
}

/// Of the quantized operators on plain tensors, CUDA has only the embedding bags.
void refuseIfQuantizedOnCpuOnly(const HostCall& call, Next next) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      call.keys.highestPriorityTypeId() != c10::DispatchKey::CPU, "Could not run '",
      call.op.operator_name().name,
      "' with arguments from the 'CUDA' backend. Only the CPU has this kernel.");
  next();
}

void noteCpuKernel(const HostCall& call, Next next) {
  if (call.op.hasKernelForDispatchKey(c10::DispatchKey::CPU)) {
    const bool hasKernel = call.op.hasKernelForDispatchKey(c10::DispatchKey::CUDA);
    noteSubstitution(
        call.op.operator_name().name,
        hasKernel ? Substitution::ForCompiled : Substitution::ForMissing);
  }
  next();
}

struct CpuKernelsOfLibraries final : FallbackHandler {
  CpuKernelsOfLibraries() : FallbackHandler(Tier::Errors) {}

  FallbackStep stepFor(const c10::OperatorHandle& op) override {
    static constexpr auto kOwnNamespaces = std::to_array<std::string_view>(
        {"_quantized", "aten", "c10d", "inductor", "mkl", "mkldnn", "onednn", "openreg",
         "openreg_cards", "quantized", "sparse"});
    const std::string& name = op.operator_name().name;
    if (name.starts_with("quantized::") && !name.starts_with("quantized::embedding_bag")) {
      return refuseIfQuantizedOnCpuOnly;
    }
    if (std::ranges::count(kOwnNamespaces, op.operator_name().getNamespace()) == 0) {
      return noteCpuKernel;
    }
    return nullptr;
  }
};

/// A card registers kernels of its own as the devices start, which must not hide a library's.
struct LiveRoutes final : StartObserver {
  void onStart() override {
    const std::scoped_lock lock(mutex);
    std::ranges::for_each(all, &Route::renew);
  }

  std::mutex mutex;
  std::list<Route*> all;
};

LiveRoutes& liveRoutes() {
  static auto& instance = *new LiveRoutes();
  return instance;
}

} // namespace

Route::Route(
    const c10::OperatorHandle& op,
    c10::DispatchKey cudaKey,
    c10::DispatchKey deviceKey,
    std::function<bool()> canRun)
    : op_(op), cudaKey_(cudaKey), deviceKey_(deviceKey), canRun_(std::move(canRun)) {
  renew();
  startObservers.attach(liveRoutes());
  const std::scoped_lock lock(liveRoutes().mutex);
  liveRoutes().all.push_back(this);
}

Route::~Route() {
  const std::scoped_lock lock(liveRoutes().mutex);
  liveRoutes().all.remove(this);
}

void Route::renew() {
  registration_.reset();
  c10::KernelFunction kernel = c10::KernelFunction::makeFallthrough();
  if (!op_.isKernelFallthroughKernel(cudaKey_)) {
    std::optional<c10::SafeKernelFunction> earlier;
    if (!substitutesOnHost(op_, deviceKey_)) {
      earlier = op_.getComputedKernelForDispatchKey(deviceKey_);
    }
    kernel = c10::KernelFunction::makeFromBoxedFunctor(
        std::make_unique<RoutedKernel>(
            op_.getComputedKernelForDispatchKey(cudaKey_), std::move(earlier), canRun_));
  }
  registration_ = overrideKernel(op_.operator_name(), deviceKey_, std::move(kernel));
}

FallbackHandler& cpuKernelsOfLibraries() {
  static auto& handler = *new CpuKernelsOfLibraries();
  return handler;
}

void noteSubstitution(const std::string& op, Substitution kind) {
  const std::scoped_lock lock(substitutions().mutex);
  substitutions().byOperator.try_emplace(op, kind);
}

std::map<std::string, Substitution> takeSubstitutions() {
  const std::scoped_lock lock(substitutions().mutex);
  return std::exchange(substitutions().byOperator, {});
}

} // namespace openreg::cuda_mode

#include "simulator/cuda_mode/CudaKernels.h"

#include <algorithm>
#include <list>
#include <mutex>

#include "runtime/Handler.h"
#include "runtime/QuietWarnings.h"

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

void noteSubstitution(const c10::OperatorHandle& op, Substitution kind) {
  const std::scoped_lock lock(substitutions().mutex);
  substitutions().byOperator.try_emplace(op.operator_name().name, kind);
}

struct RoutedKernel final : c10::OperatorKernel {
  RoutedKernel(
      c10::SafeKernelFunction cuda, c10::SafeKernelFunction earlier, std::function<bool()> canRun)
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
    noteSubstitution(op, Substitution::ForPrebuilt);
    earlier.callBoxed(op, keys, stack);
  }

  c10::SafeKernelFunction cuda;
  c10::SafeKernelFunction earlier;
  std::function<bool()> canRun;
  std::atomic<bool> isDecided{false};
  std::atomic<bool> runs{false};
};

/// A card registers kernels of its own as the devices start, which must not hide a library's.
struct LiveRoutes final : Handler {
  LiveRoutes() : Handler(Tier::Service) {}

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
  attach(liveRoutes());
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
    kernel = c10::KernelFunction::makeFromBoxedFunctor(
        std::make_unique<RoutedKernel>(
            op_.getComputedKernelForDispatchKey(cudaKey_),
            op_.getComputedKernelForDispatchKey(deviceKey_), canRun_));
  }
  const QuietWarnings quiet; // Overriding a kernel is the purpose here.
  registration_ = c10::Dispatcher::singleton().registerImpl(
      op_.operator_name(), deviceKey_, std::move(kernel), std::nullopt, nullptr,
      "openreg's route to a CUDA kernel");
}

void noteCpuKernel(const c10::OperatorHandle& op) {
  static constexpr auto kOwnNamespaces = std::to_array<std::string_view>(
      {"_quantized", "c10d", "inductor", "mkl", "mkldnn", "onednn", "openreg", "openreg_cards",
       "quantized", "sparse"});
  if (std::ranges::count(kOwnNamespaces, op.operator_name().getNamespace()) == 0) {
    const bool hasKernel = op.hasKernelForDispatchKey(c10::DispatchKey::CUDA);
    noteSubstitution(op, hasKernel ? Substitution::ForCompiled : Substitution::ForMissing);
  }
}

std::map<std::string, Substitution> takeSubstitutions() {
  const std::scoped_lock lock(substitutions().mutex);
  return std::exchange(substitutions().byOperator, {});
}

} // namespace openreg::cuda_mode

#include "simulator/cuda_rules/Workspaces.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/SmallVector.h>
#include <c10/util/env.h>
#include <torch/version.h>

#include <atomic>
#include <map>
#include <mutex>
#include <sstream>
#include <thread>

#include "runtime/Device.h"
#include "runtime/Stream.h"
#include "runtime/allocator/Allocator.h"
#include "simulator/cards/Card.h"

namespace openreg::rules {
namespace {

thread_local const Temporary* beingTaken = nullptr;

constexpr int64_t kUnset = -1;
std::atomic<int64_t> chosenCublasSize{kUnset};
std::atomic<int64_t> cublasSizeInForce{kUnset}; ///< Reading the environment is slow.

size_t currentCublasSize() {
  if (cublasSizeInForce == kUnset) {
    cublasSizeInForce = static_cast<int64_t>(cublasWorkspaceSize());
  }
  return cublasSizeInForce;
}

bool keepsCublasWorkspaces() {
  static const bool keeps = TORCH_VERSION_MINOR < 16 ||
      c10::utils::check_env("TORCH_CUBLAS_WORKSPACE_CACHE").value_or(false);
  return keeps;
}

/// torch keeps one for each pair of a thread's handle and a stream.
class KeptWorkspaces {
 public:
  void reserve(size_t size) {
    const std::pair key(std::this_thread::get_id(), currentStream().handle());
    std::unique_lock lock(mutex_);
    if (kept_[key].size >= size) {
      return;
    }
    Kept outgrown = std::exchange(kept_[key], {});
    lock.unlock(); // Freeing and allocating call handlers.
    outgrown.memory.clear();
    c10::DataPtr workspace = deviceAllocator().allocate(size);
    lock.lock();
    kept_[key] = {std::move(workspace), size};
  }

  void clear() {
    std::unique_lock lock(mutex_);
    const auto freed = std::exchange(kept_, {});
    lock.unlock();
  }

 private:
  struct Kept {
    c10::DataPtr memory;
    size_t size = 0;
  };

  std::mutex mutex_;
  std::map<std::pair<std::thread::id, orStream_t>, Kept> kept_;
};

KeptWorkspaces& keptWorkspaces() {
  static auto& instance = *new KeptWorkspaces();
  return instance;
}

c10::DataPtr take(const Temporary& temporary) {
  switch (temporary.kind) {
    case Temporary::Kind::Plain:
      return deviceAllocator().allocate(temporary.size);
    case Temporary::Kind::Optional:
      try {
        return deviceAllocator().allocate(temporary.size);
      } catch (const c10::OutOfMemoryError&) {
        return {};
      }
    case Temporary::Kind::Cublas:
      if (!keepsCublasWorkspaces()) {
        return deviceAllocator().allocate(std::min(temporary.size, currentCublasSize()));
      }
      keptWorkspaces().reserve(currentCublasSize());
  }
  return {};
}

} // namespace

void hold(c10::ArrayRef<Temporary> temporaries) {
  const auto done = c10::make_scope_exit([] { beingTaken = nullptr; });
  c10::SmallVector<c10::DataPtr, 8> held;
  for (const Temporary& temporary : temporaries) {
    if (temporary.size > 0) {
      beingTaken = &temporary;
      held.push_back(take(temporary));
    }
  }
}

bool isTakingTemporary() {
  return beingTaken != nullptr;
}

bool isTakingOptionalTemporary() {
  return beingTaken != nullptr && beingTaken->kind == Temporary::Kind::Optional;
}

size_t cublasWorkspaceSize() {
  if (const int64_t chosen = chosenCublasSize; chosen != kUnset) {
    return chosen;
  }
  // The setting is a list of `:KiB:count`.
  constexpr size_t kKiB = 1024;
  const char* const usual =
      cards::cardOrDefault().has(Feature::LargeCublasWorkspace) ? ":4096:8" : ":4096:2:16:8";
  for (const std::string& text :
       {c10::utils::get_env("CUBLAS_WORKSPACE_CONFIG").value_or(""), std::string(usual)}) {
    std::istringstream setting(text);
    std::optional<size_t> total;
    char colon = 0;
    size_t size = 0;
    size_t count = 0;
    while (setting >> colon >> size >> colon >> count) {
      total = total.value_or(0) + (size * count * kKiB);
    }
    if (total) {
      return *total;
    }
  }
  return 0;
}

void setCublasWorkspaceSize(int64_t size) {
  chosenCublasSize = std::max(size, kUnset);
  cublasSizeInForce = kUnset;
}

void clearCublasWorkspaces() {
  cublasSizeInForce = kUnset;
  if (isInitialized()) {
    keptWorkspaces().clear();
  }
}

} // namespace openreg::rules

#include "simulator/cards/Workspaces.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/env.h>
#include <torch/version.h>

#include <atomic>
#include <map>
#include <mutex>
#include <sstream>
#include <thread>

#include "runtime/Device.h"
#include "runtime/allocator/Allocator.h"
#include "simulator/cards/Temporaries.h"

namespace openreg::cards {
namespace {

thread_local Taking taking = Taking::Nothing;

std::atomic<int64_t> chosenCublasSize{-1};

class Workspaces final : public Handler {
 public:
  // Above any handler that may skip the task.
  Workspaces() : Handler(Tier::Check) {}

  void start(const Card& card) {
    card_ = &card;
    readSize();
    keepsCublas_ = TORCH_VERSION_MINOR < 16 ||
        c10::utils::check_env("TORCH_CUBLAS_WORKSPACE_CACHE").value_or(false);
    attach(*this);
  }

  void readSize() {
    if (card_ != nullptr) {
      cublasSize_ = cublasWorkspaceSize(card_->capability);
    }
  }

  /// They are taken after the task, since CUDA allocates the results first.
  void onLaunch(Task& task, Next next) override {
    const Temporaries wanted = temporariesOf(task, *card_);
    next();
    if (wanted.sizes.empty() && !wanted.usesCublas && wanted.cudnnWorkspace == 0) {
      return;
    }
    const DeviceGuard guard(task.stream.deviceIndex());
    taking = Taking::Temporary;
    const auto done = c10::make_scope_exit([] { taking = Taking::Nothing; });
    std::vector<c10::DataPtr> held;
    for (const size_t size : wanted.sizes) {
      held.push_back(deviceAllocator().allocate(size));
    }
    if (wanted.usesCublas && keepsCublas_) {
      keepCublas(task.stream);
    } else if (wanted.usesCublas) {
      held.push_back(deviceAllocator().allocate(cublasSize_));
    }
    if (wanted.cudnnWorkspace != 0) {
      taking = Taking::OptionalWorkspace;
      try {
        held.push_back(deviceAllocator().allocate(wanted.cudnnWorkspace));
      } catch (const c10::OutOfMemoryError&) { // NOLINT(*-empty-catch): another algorithm runs.
      }
    }
  }

  void clear() {
    std::unique_lock lock(mutex_);
    const auto freed = std::exchange(kept_, {});
    lock.unlock(); // Freeing tells other handlers.
  }

 private:
  /// torch keeps one for each pair of a thread's handle and a stream.
  void keepCublas(const Stream& stream) {
    const std::pair key(std::this_thread::get_id(), stream.handle());
    const size_t size = cublasSize_;
    std::unique_lock lock(mutex_);
    if (kept_[key].size < size) {
      Kept outgrown = std::exchange(kept_[key], {});
      lock.unlock();
      outgrown.memory.clear();
      c10::DataPtr workspace = deviceAllocator().allocate(size);
      lock.lock();
      kept_[key] = {std::move(workspace), size};
    }
  }

  struct Kept {
    c10::DataPtr memory;
    size_t size = 0;
  };

  const Card* card_ = nullptr;
  std::atomic<size_t> cublasSize_{0};
  bool keepsCublas_ = false;
  std::mutex mutex_;
  std::map<std::pair<std::thread::id, orStream_t>, Kept> kept_;
};

Workspaces& workspaces() {
  static auto& instance = *new Workspaces();
  return instance;
}

} // namespace

void takeTemporaries(const Card& card) {
  workspaces().start(card);
}

size_t cublasWorkspaceSize(int capability) {
  if (const int64_t chosen = chosenCublasSize; chosen >= 0) {
    return chosen;
  }
  // The setting is a list of `:KiB:count`.
  std::istringstream setting(c10::utils::get_env("CUBLAS_WORKSPACE_CONFIG").value_or(""));
  std::optional<size_t> total;
  char colon = 0;
  for (size_t size = 0, count = 0; setting >> colon >> size >> colon >> count;) {
    total = total.value_or(0) + (size * count * 1024);
  }
  return total.value_or(
      capability >= 90 ? size_t{32} << 20U : ((size_t{4096} * 2) + (size_t{16} * 8)) << 10U);
}

void setCublasWorkspaceSize(int64_t size) {
  chosenCublasSize = size;
  workspaces().readSize();
}

void clearCublasWorkspaces() {
  workspaces().readSize();
  if (isInitialized()) {
    workspaces().clear();
  }
}

Taking nowTaking() {
  return taking;
}

} // namespace openreg::cards

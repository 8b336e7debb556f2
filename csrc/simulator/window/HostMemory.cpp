#include "simulator/window/HostMemory.h"

#include <ATen/core/TensorBase.h>
#include <c10/core/CachingDeviceAllocator.h>

#include <algorithm>

#include "runtime/Error.h"
#include "runtime/Launch.h"
#include "simulator/OperatorNames.h"
#include "simulator/window/IdlePages.h"

namespace openreg {
namespace {

/// What is left for Python, and for whatever grows between two checks.
constexpr size_t kHostReserve = size_t{256} << 20U;

std::atomic<bool> isHostAtRisk{false};
/// How many more bytes may be touched before the host is asked again.
std::atomic<ptrdiff_t> uncheckedBytes{0};

size_t hostAvailable() {
  size_t available = 0;
  check(orGetHostMemory(&available));
  return available;
}

bool isCheckDue(size_t size) {
  return isHostAtRisk && (uncheckedBytes -= static_cast<ptrdiff_t>(size)) < 0;
}

/// Whether an operator touches only the part of its first tensor that its indices pick.
bool isIndexing(std::string_view op) {
  const auto words = {"embedding", "gather", "index", "put", "scatter", "take"};
  return std::ranges::any_of(
      words, [&](const char* word) { return baseName(op).find(word) != std::string_view::npos; });
}

/// Each once, of those that the launch touches throughout.
c10::SmallVector<const at::TensorBase*, 8> touchedTensors(const Launch& what) {
  c10::SmallVector<const at::TensorBase*, 8> found;
  for (const auto& list : {what.reads, what.writes}) {
    for (const at::TensorBase* tensor : list) {
      const auto isSame = [&](const at::TensorBase* other) { return other->is_same(*tensor); };
      const bool isPartial = std::ranges::any_of(what.partial, isSame) ||
          (isIndexing(what.op) && !what.reads.empty() && isSame(what.reads.front()));
      const bool hasMemory = tensor->is_privateuseone() && tensor->numel() > 0 &&
          tensor->key_set().has(c10::DispatchKey::Dense) && !tensor->_is_zerotensor();
      if (hasMemory && !isPartial && std::ranges::none_of(found, isSame)) {
        found.push_back(tensor);
      }
    }
  }
  return found;
}

/// Reading a page takes the host's memory too. A view with gaps counts by its elements alone.
size_t missingBytesOf(const at::TensorBase& tensor) {
  const size_t offset = tensor.storage_offset() * tensor.itemsize();
  const size_t size = tensor.storage().nbytes();
  if (offset >= size) {
    return 0;
  }
  const size_t span = tensor.is_non_overlapping_and_dense() ? tensor.nbytes() : size;
  const char* const first = static_cast<const char*>(tensor.storage().data()) + offset;
  return std::min(tensor.nbytes(), missingBytes(first, std::min(span, size - offset)));
}

struct HostMemoryGuard final : LaunchHandler {
  HostMemoryGuard() : LaunchHandler(Tier::Device) {}

  void onLaunch(Task& task, Next next) override {
    const auto tensors = touchedTensors(task.what);
    const bool copiesStorage = task.copy && task.what.reads.empty();
    size_t total = copiesStorage ? task.copy->size : 0;
    for (const at::TensorBase* tensor : tensors) {
      total += tensor->nbytes();
    }
    if (isCheckDue(total)) {
      size_t missing = copiesStorage ? missingBytes(task.copy->to, task.copy->size) : 0;
      for (const at::TensorBase* tensor : tensors) {
        missing += missingBytesOf(*tensor);
      }
      if (missing > 0) {
        requireHostMemory(missing);
      }
    }
    next();
  }
};

} // namespace

void noteReserved(ptrdiff_t size) {
  static std::atomic<ptrdiff_t> total{0};
  const auto reserved = static_cast<size_t>(total += size);
  // Half, since other processes, such as the other ranks of a job, may be growing too.
  if (size > 0 && reserved > kHostReserve && !isHostAtRisk &&
      reserved - std::min(reserved, residentBytes()) + kHostReserve > hostAvailable() / 2) {
    static auto& guard = *new HostMemoryGuard();
    isHostAtRisk = true;
    launchHandlers.attach(guard);
  }
}

void requireHostMemoryFor(const void* pointer, size_t size) {
  if (isCheckDue(size)) {
    if (const size_t missing = missingBytes(pointer, size); missing > 0) {
      requireHostMemory(missing);
    }
  }
}

void requireHostMemory(size_t size) {
  if (!isHostAtRisk) {
    return;
  }
  size_t available = hostAvailable();
  if (size > 0 && size + kHostReserve > available) {
    discardIdleBlocks();
    available = hostAvailable();
  }
  using c10::CachingAllocator::format_size;
  TORCH_CHECK_WITH(
      OutOfMemoryError, size + kHostReserve <= available,
      "The host is out of memory, though the simulated device is not. Device memory is the host's "
      "once it is written: the devices hold ",
      format_size(residentBytes()), ", this call needs ", size > 0 ? format_size(size) : "yet",
      " more, and the host has ", format_size(available),
      " left. `openreg fit` tells whether a program fits on a card, without that memory.");
  uncheckedBytes = static_cast<ptrdiff_t>((available - size - kHostReserve) / 4);
}

} // namespace openreg

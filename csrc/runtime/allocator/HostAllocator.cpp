#include "runtime/allocator/HostAllocator.h"

#include <ATen/core/CachingHostAllocator.h>

#include <cstring>

#include "runtime/Event.h"
#include "runtime/Pointers.h"
#include "runtime/handlers/CaptureHandler.h"
#include "runtime/handlers/MemoryObserver.h"

namespace openreg {
namespace {

/// The cache asks for the current stream only to learn whether it is capturing a graph, so this
/// is a `c10::Stream`, which can be named without starting the driver.
struct PinnedCache final : at::CachingHostAllocatorImpl<c10::Stream, Event> {
  void copy_data(void* dst, const void* src, size_t size) const override {
    std::memcpy(dst, src, size);
  }

 private:
  void allocate_host_memory(size_t size, void** pointer) override {
    // torch lifts a capture's restrictions for the thread that is capturing, and for no other.
    if (captureHandlers.any() && captureIdOf(currentStream()) == 0) {
      captureHandlers.notify(&CaptureHandler::beforeUnsafeCall, "Pinning new memory");
    }
    check(orMallocHost(pointer, size));
  }

  void free_block(at::HostBlock<c10::Stream>* block) override {
    check(orFreeHost(block->ptr_));
  }

  void record_stream(std::optional<std::vector<Event>>& events, c10::Stream stream) override {
    events->emplace_back(Stream(stream));
  }

  bool query_event(Event& event) override {
    return event.query();
  }

  c10::Stream get_current_stream() const override {
    return currentStream();
  }

  bool stream_is_capturing(c10::Stream /*stream*/) const override {
    return false;
  }
};

void release(void* block);

struct PinnedAllocator final : at::CachingHostAllocatorInterface<PinnedCache, release> {
  c10::DataPtr allocate(size_t size) override {
    lazyInit();
    // The cache rounds up to a power of two, and has no list for the largest.
    TORCH_CHECK_WITH(
        OutOfMemoryError, size <= (size_t{1} << 62U), deviceAlias(),
        " out of memory. Tried to pin ", size, " bytes.");
    return CachingHostAllocatorInterface::allocate(size);
  }
};

PinnedAllocator& pinnedAllocator() {
  static auto& allocator = *new PinnedAllocator();
  return allocator;
}

void release(void* block) {
  if (block != nullptr && !inBadFork()) {
    memoryObservers.notify(
        &MemoryObserver::onFree, static_cast<at::HostBlock<c10::Stream>*>(block)->ptr_,
        c10::ArrayRef<Stream>());
    pinnedAllocator().free(block);
  }
}

REGISTER_HOST_ALLOCATOR(kOpenReg, &pinnedAllocator())

} // namespace

c10::Allocator& hostAllocator() {
  return pinnedAllocator();
}

c10::DeleterFnPtr hostDeleter() {
  return release;
}

bool isPinned(const void* pointer) {
  return attributesOf(pointer).type == orMemoryTypeHost;
}

bool recordHostUse(const c10::DataPtr& data, const Stream& stream) {
  return data.get_deleter() == release &&
      pinnedAllocator().record_event(data.get(), data.get_context(), stream);
}

} // namespace openreg

#include "simulator/window/Redirect.h"

#include <c10/core/CPUAllocator.h>

#include <utility>

#include "runtime/allocator/Caches.h"
#include "simulator/window/HostMemory.h"
#include "simulator/window/Mapping.h"

namespace openreg {
namespace {

thread_local const Stream* target = nullptr;
c10::Allocator* original = nullptr;

void freeRedirected(void* pointer) {
  freeDeviceMemory(fromWindow(pointer));
}

struct RedirectingAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t size) override {
    if (target == nullptr || size == 0) {
      return original->allocate(size);
    }
    void* pointer = toWindow(caches().allocate(size, *target, /*counted=*/false));
    c10::DataPtr data(pointer, pointer, freeRedirected, c10::kCPU);
    requireHostMemoryFor(fromWindow(pointer), size);
    // The CPU kernel writes at once, not in stream order, and since it began another thread may
    // have queued work on this block and freed it.
    target->synchronize();
    return data;
  }

  /// oneDNN allocates through the raw interface, which remembers no deleter.
  c10::DeleterFnPtr raw_deleter() const override {
    if (original->raw_deleter() == nullptr) {
      return nullptr;
    }
    return [](void* pointer) {
      if (inWindow(pointer)) {
        freeRedirected(pointer);
      } else {
        original->raw_deallocate(pointer);
      }
    };
  }

  bool is_simple_data_ptr(const c10::DataPtr& data) const override {
    return original->is_simple_data_ptr(data);
  }

  void copy_data(void* dst, const void* src, size_t size) const override {
    original->copy_data(dst, src, size);
  }
};

void install() {
  [[maybe_unused]] static const bool installed = [] {
    original = c10::GetCPUAllocator();
    // The priority is the default, so that whoever sets an allocator later still wins. Results
    // are then copied instead of adopted.
    c10::SetCPUAllocator(new RedirectingAllocator());
    return true;
  }();
}

} // namespace

RedirectGuard::RedirectGuard(const Stream* stream) : previous_(std::exchange(target, stream)) {
  if (stream != nullptr) {
    install();
  }
}

RedirectGuard::~RedirectGuard() {
  target = previous_;
}

bool isRedirected(const c10::DataPtr& data) {
  return data.get_deleter() == freeRedirected && data.get() != nullptr;
}

c10::DataPtr adoptRedirected(c10::DataPtr& data) {
  void* const pointer = fromWindow(data.get());
  c10::DataPtr adopted(pointer, pointer, freeDeviceMemory, {kOpenReg, caches().count(pointer)});
  static_cast<void>(data.release_context());
  data.clear();
  return adopted;
}

} // namespace openreg

/// Takes the place of <c10/cuda/CUDACachingAllocator.h>, whose allocator is a variable of
/// libc10_cuda.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/Registry.h>

namespace c10::cuda::CUDACachingAllocator {

void* raw_alloc_with_stream(size_t size, cudaStream_t stream);
void raw_delete(void* pointer);
void recordStream(const DataPtr& data, CUDAStream stream);
void emptyCache();

inline void* raw_alloc(size_t size) {
  return raw_alloc_with_stream(size, getCurrentCUDAStream());
}

struct CUDAAllocator final : Allocator {
  DataPtr allocate(size_t size) override;
  void copy_data(void* to, const void* from, size_t size) const override;

  DeleterFnPtr raw_deleter() const override {
    return GetAllocator(kCUDA)->raw_deleter();
  }
  void* raw_alloc(size_t size) {
    return CUDACachingAllocator::raw_alloc(size);
  }
  void raw_delete(void* pointer) {
    CUDACachingAllocator::raw_delete(pointer);
  }
};

CUDAAllocator* get();

} // namespace c10::cuda::CUDACachingAllocator

// The CUDA runtime's memory. See Note [CUDA extensions].
#include <cuda_runtime_api.h>

#include "Calls.h"

using namespace openreg::cuda_extensions;

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t size) {
  return ask(pointer, "allocate", size, cudaStreamLegacy);
}

cudaError_t cudaFree(void* pointer) {
  return tell("free", pointer);
}

cudaError_t cudaMallocAsync(void** pointer, size_t size, cudaStream_t stream) {
  return ask(pointer, "allocate", size, stream);
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return tell("free_after", pointer, stream);
}

cudaError_t cudaMallocHost(void** pointer, size_t size) {
  return ask(pointer, "allocate_pinned", size);
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned /*flags*/) {
  return cudaMallocHost(pointer, size);
}

/// Pinned memory too can be used by the host and by every device.
cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned /*flags*/) {
  return cudaMallocHost(pointer, size);
}

cudaError_t cudaFreeHost(void* pointer) {
  return cudaFree(pointer);
}

cudaError_t cudaHostGetDevicePointer(void** pointer, void* pinned, unsigned /*flags*/) {
  if (get<cudaMemoryType>("memory_type", pinned) != cudaMemoryTypeHost) {
    return tell("fail", cudaErrorInvalidValue);
  }
  *pointer = pinned;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const cudaError_t error = ask(free, "memory_info", 0);
  return error != cudaSuccess ? error : ask(total, "memory_info", 1);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  *attributes = {};
  attributes->type = get<cudaMemoryType>("memory_type", pointer);
  attributes->device = get<int>("memory_device", pointer);
  if (attributes->type != cudaMemoryTypeUnregistered) {
    attributes->devicePointer = const_cast<void*>(pointer);
  }
  if (attributes->type != cudaMemoryTypeDevice) {
    attributes->hostPointer = const_cast<void*>(pointer);
  }
  return cudaSuccess;
}

cudaError_t cudaMemcpy2D(
    void* to,
    size_t toPitch,
    const void* from,
    size_t fromPitch,
    size_t width,
    size_t height,
    cudaMemcpyKind kind) {
  return tell("copy", to, toPitch, from, fromPitch, width, height, kind, cudaStreamLegacy, false);
}

cudaError_t cudaMemcpy2DAsync(
    void* to,
    size_t toPitch,
    const void* from,
    size_t fromPitch,
    size_t width,
    size_t height,
    cudaMemcpyKind kind,
    cudaStream_t stream) {
  return tell("copy", to, toPitch, from, fromPitch, width, height, kind, stream, true);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  return cudaMemcpy2D(to, size, from, size, size, 1, kind);
}

cudaError_t cudaMemcpyAsync(
    void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, size, from, size, size, 1, kind, stream);
}

cudaError_t cudaMemset2DAsync(
    void* to, size_t pitch, int value, size_t width, size_t height, cudaStream_t stream) {
  return tell("fill", to, pitch, value, width, height, stream);
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return cudaMemset2DAsync(to, pitch, value, width, height, cudaStreamLegacy);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream) {
  return cudaMemset2DAsync(to, size, value, size, 1, stream);
}

cudaError_t cudaMemset(void* to, int value, size_t size) {
  return cudaMemsetAsync(to, value, size, cudaStreamLegacy);
}

} // extern "C"

/// What the files of the idle runtime share.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>

/// The recorder reads these. They tell when an outcome may not be a real card's.
extern "C" {
/// Copies to the host, after which it may branch on bytes that no kernel has written.
extern std::atomic<int64_t> idleDownloads;
/// Calls of cuBLAS, cuDNN, cuSOLVER, cuSPARSE and cuFFT, which here accept everything.
extern std::atomic<int64_t> idleLibraryCalls;
/// Questions for the memory of a recurrent layer, which only cuDNN can answer.
extern std::atomic<int64_t> idleUnknownSizes;

void idleNoteLibraryCall();
}

namespace idle {

/// The card that the environment describes.
const cudaDeviceProp& card();

int currentDevice();

/// Returns `error`, and keeps it for `cudaGetLastError`.
cudaError_t fail(cudaError_t error);

/// Sets `handle` to a new value that is not null, and that nothing may dereference.
template <typename Handle>
cudaError_t newHandle(Handle* handle) {
  static std::atomic<uintptr_t> last{uintptr_t{1} << 20U};
  *handle = reinterpret_cast<Handle>(last += 64); // NOLINT(performance-no-int-to-ptr)
  return cudaSuccess;
}

} // namespace idle

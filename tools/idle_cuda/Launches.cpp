// A launch is checked against the card's limits, and then does nothing.
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <map>
#include <mutex>

#include "Idle.h"

namespace idle {
namespace {

constexpr int kRegistersPerThread = 32; ///< Few enough never to limit a launch.

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t sharedMemory;
  void* stream;
};

thread_local Configuration pushed;

/// A kernel may have more dynamic shared memory than the default only after asking for it.
class SharedMemoryLimits {
 public:
  void set(const void* kernel, size_t size) {
    const std::scoped_lock lock(mutex_);
    asked_[kernel] = size;
  }

  size_t of(const void* kernel) {
    const std::scoped_lock lock(mutex_);
    const auto found = asked_.find(kernel);
    return std::max(card().sharedMemPerBlock, found == asked_.end() ? 0 : found->second);
  }

 private:
  std::mutex mutex_;
  std::map<const void*, size_t> asked_;
};

SharedMemoryLimits& sharedMemoryLimits() {
  static auto& instance = *new SharedMemoryLimits();
  return instance;
}

bool isWithin(dim3 size, const int* limits) {
  const auto fits = [](int64_t value, int64_t limit) { return value >= 1 && value <= limit; };
  return fits(size.x, limits[0]) && fits(size.y, limits[1]) && fits(size.z, limits[2]);
}

cudaError_t launch(dim3 grid, dim3 block, size_t sharedMemory, size_t sharedMemoryLimit) {
  if (!isWithin(grid, card().maxGridSize) || !isWithin(block, card().maxThreadsDim) ||
      int64_t{block.x} * block.y * block.z > card().maxThreadsPerBlock) {
    return fail(cudaErrorInvalidConfiguration);
  }
  return sharedMemory <= sharedMemoryLimit ? cudaSuccess : fail(cudaErrorInvalidValue);
}

} // namespace
} // namespace idle

// NOLINTBEGIN(bugprone-reserved-identifier): the code that nvcc generates calls these names.
extern "C" {

void* __cudaRegisterFatBinary() {
  static void* binary = nullptr;
  return static_cast<void*>(&binary);
}

/// A kernel's handle is the address of its host function.
int __cudaGetKernel(const void** kernel, const void* function) {
  *kernel = function;
  return 0;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t sharedMemory, void* stream) {
  idle::pushed = {grid, block, sharedMemory, stream};
  return 0;
}

int __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* sharedMemory, void** stream) {
  *grid = idle::pushed.grid;
  *block = idle::pushed.block;
  *sharedMemory = idle::pushed.sharedMemory;
  *stream = idle::pushed.stream;
  return 0;
}

cudaError_t cudaLaunchKernel(
    const void* kernel,
    dim3 grid,
    dim3 block,
    void** /*arguments*/,
    size_t sharedMemory,
    cudaStream_t /*stream*/) {
  return idle::launch(grid, block, sharedMemory, idle::sharedMemoryLimits().of(kernel));
}

cudaError_t __cudaLaunchKernel(
    const void* kernel,
    dim3 grid,
    dim3 block,
    void** arguments,
    size_t sharedMemory,
    cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, sharedMemory, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* how, const void* kernel, void** args) {
  return cudaLaunchKernel(
      kernel, how->gridDim, how->blockDim, args, how->dynamicSmemBytes, how->stream);
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
    if (static_cast<size_t>(value) > idle::card().sharedMemPerBlockOptin) {
      return idle::fail(cudaErrorInvalidValue);
    }
    idle::sharedMemoryLimits().set(kernel, value);
  }
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  // Only as far as every release of the structure goes.
  std::memset(attributes, 0, offsetof(cudaFuncAttributes, preferredShmemCarveout));
  attributes->maxThreadsPerBlock = idle::card().maxThreadsPerBlock;
  attributes->numRegs = idle::kRegistersPerThread;
  attributes->ptxVersion = attributes->binaryVersion = 10 * idle::card().major + idle::card().minor;
  attributes->maxDynamicSharedSizeBytes = static_cast<int>(idle::sharedMemoryLimits().of(kernel));
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(
    int* blocks, const void* /*kernel*/, int threads, size_t /*sharedMemory*/) {
  const cudaDeviceProp& card = idle::card();
  *blocks = std::min(card.maxBlocksPerMultiProcessor, card.maxThreadsPerMultiProcessor / threads);
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int* blocks, const void* kernel, int threads, size_t sharedMemory, unsigned /*flags*/) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, sharedMemory);
}

// Triton and torch's jiterator go through the driver's API.

int cuModuleGetFunction(void** function) {
  return idle::newHandle(function);
}

int cuFuncGetAttribute(int* value, int attribute) {
  constexpr int kMaxThreadsPerBlock = 0;
  constexpr int kRegisterCount = 4;
  *value = 0;
  if (attribute == kMaxThreadsPerBlock) {
    *value = idle::card().maxThreadsPerBlock;
  } else if (attribute == kRegisterCount) {
    *value = idle::kRegistersPerThread;
  }
  return 0;
}

int cuLaunchKernel(
    void* /*function*/,
    unsigned gridX,
    unsigned gridY,
    unsigned gridZ,
    unsigned blockX,
    unsigned blockY,
    unsigned blockZ,
    unsigned sharedMemory) {
  return idle::launch(
      {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedMemory,
      idle::card().sharedMemPerBlockOptin);
}

int nvrtcVersion(int* major, int* minor) {
  *major = CUDART_VERSION / 1000;
  *minor = CUDART_VERSION % 1000 / 10;
  return 0;
}

int nvrtcGetCUBINSize(void* /*program*/, size_t* size) {
  *size = 8;
  return 0;
}

int nvrtcGetPTXSize(void* program, size_t* size) {
  return nvrtcGetCUBINSize(program, size);
}

} // extern "C"
// NOLINTEND(bugprone-reserved-identifier)

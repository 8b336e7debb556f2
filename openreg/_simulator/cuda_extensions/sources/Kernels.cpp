// The CUDA runtime's kernels and symbols, with the calls that nvcc writes. See Note [CUDA
// extensions].
#include <cuda_runtime_api.h>

#include <unordered_map>
#include <vector>

#include "Calls.h"

using namespace openreg::cuda_extensions;

namespace {

/// A kernel or a variable of the device.
struct Symbol {
  const void* binary = nullptr; ///< nvcc's wrapper of the fat binary.
  const char* name = nullptr;
};

/// By the host's address for each. Written only while the extension is loaded.
std::unordered_map<const void*, Symbol>& symbols() {
  static auto& all = *new std::unordered_map<const void*, Symbol>();
  return all;
}

struct ManagedVariable {
  Symbol symbol;
  void** pointer; ///< Through which the host's code uses it.
};

/// Written only while the extension is loaded.
std::vector<ManagedVariable>& managedVariables() {
  static auto& all = *new std::vector<ManagedVariable>();
  return all;
}

Symbol find(const void* address) {
  for (const auto& [symbol, pointer] : managedVariables()) {
    if (address != nullptr && *pointer == address) {
      return symbol;
    }
  }
  const auto found = symbols().find(address);
  return found == symbols().end() ? Symbol() : found->second;
}

cudaError_t addressOf(char** address, const void* symbol, size_t offset, size_t size) {
  const auto [binary, name] = find(symbol);
  return ask(address, "variable_address", binary, name, offset, size);
}

/// What stands between `<<<` and `>>>`. Launches nest, in each other's arguments.
struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared;
  cudaStream_t stream;
};

thread_local std::vector<Configuration> configurations;

} // namespace

extern "C" {

void** __cudaRegisterFatBinary(void* binary) {
  return static_cast<void**>(binary);
}

void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}

void __cudaUnregisterFatBinary(void** /*binary*/) {}

void __cudaRegisterFunction(
    void** binary,
    const char* address,
    char*,
    const char* name,
    int,
    uint3*,
    uint3*,
    dim3*,
    dim3*,
    int*) {
  symbols()[address] = {binary, name};
}

void __cudaRegisterVar(
    void** binary, char* address, char*, const char* name, int, size_t, int, int) {
  symbols()[address] = {binary, name};
}

void __cudaRegisterManagedVar(
    void** binary, void** pointer, char*, const char* name, int, size_t, int, int) {
  managedVariables().push_back({{binary, name}, pointer});
}

/// Comes before the host's first use of a managed variable.
char __cudaInitModule(void** binary) {
  for (const auto& [symbol, pointer] : managedVariables()) {
    if (symbol.binary == binary) {
      *pointer = get<void*>("variable_address", binary, symbol.name, 0, 0);
    }
  }
  return 1;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  configurations.push_back({grid, block, shared, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
  if (configurations.empty()) {
    return tell("fail", cudaErrorMissingConfiguration);
  }
  const Configuration top = configurations.back();
  configurations.pop_back();
  *grid = top.grid;
  *block = top.block;
  *shared = top.shared;
  *static_cast<cudaStream_t*>(stream) = top.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(function));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(
    cudaKernel_t kernel,
    dim3 grid,
    dim3 block,
    void** arguments,
    size_t shared,
    cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

cudaError_t cudaLaunchKernel(
    const void* function,
    dim3 grid,
    dim3 block,
    void** arguments,
    size_t shared,
    cudaStream_t stream) {
  const auto [binary, name] = find(function);
  return tell(
      "launch", binary, name, arguments, shared, stream, grid.x, grid.y, grid.z, block.x, block.y,
      block.z);
}

cudaError_t cudaLaunchKernelExC(
    const cudaLaunchConfig_t* config, const void* function, void** arguments) {
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    const cudaLaunchAttribute& attribute = config->attrs[i];
    if (attribute.id == cudaLaunchAttributeClusterDimension) {
      const auto [x, y, z] = attribute.val.clusterDim;
      if (x * y * z > 1) {
        return tell("refuse", "A launch with clusters");
      }
    } else if (attribute.id == cudaLaunchAttributeCooperative && attribute.val.cooperative != 0) {
      return tell("refuse", "A cooperative launch");
    }
  }
  return cudaLaunchKernel(
      function, config->gridDim, config->blockDim, arguments, config->dynamicSmemBytes,
      config->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  const auto [binary, name] = find(function);
  *attributes = {};
  if (const cudaError_t error = ask(&attributes->sharedSizeBytes, "shared_bytes", binary, name)) {
    return error;
  }
  attributes->maxThreadsPerBlock = get<int>("max_threads", binary, name);
  attributes->maxDynamicSharedSizeBytes = get<int>("dynamic_shared_limit", binary, name);
  attributes->ptxVersion = attributes->binaryVersion = get<int>("architecture", binary);
  attributes->numRegs = 32; // Only ptxas knows. So few never limit a launch.
  attributes->preferredShmemCarveout = -1;
  return cudaSuccess;
}

/// The other attributes tune the caches.
cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) {
    return cudaSuccess;
  }
  const auto [binary, name] = find(function);
  return tell("set_dynamic_shared_limit", binary, name, value);
}

cudaError_t cudaFuncSetCacheConfig(const void* /*function*/, cudaFuncCache /*preference*/) {
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(
    int* blocks, const void* function, int threads, size_t shared) {
  const auto [binary, name] = find(function);
  return ask(blocks, "occupancy", binary, name, threads, shared);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int* blocks, const void* function, int threads, size_t shared, unsigned /*flags*/) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared);
}

cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
  return addressOf(reinterpret_cast<char**>(address), symbol, 0, 0);
}

cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  const auto [binary, name] = find(symbol);
  return ask(size, "variable_size", binary, name);
}

cudaError_t cudaMemcpyToSymbol(
    const void* symbol, const void* from, size_t size, size_t offset, cudaMemcpyKind kind) {
  char* to = nullptr;
  const cudaError_t error = addressOf(&to, symbol, offset, size);
  return error != cudaSuccess ? error : cudaMemcpy(to, from, size, kind);
}

cudaError_t cudaMemcpyToSymbolAsync(
    const void* symbol,
    const void* from,
    size_t size,
    size_t offset,
    cudaMemcpyKind kind,
    cudaStream_t stream) {
  char* to = nullptr;
  const cudaError_t error = addressOf(&to, symbol, offset, size);
  return error != cudaSuccess ? error : cudaMemcpyAsync(to, from, size, kind, stream);
}

cudaError_t cudaMemcpyFromSymbol(
    void* to, const void* symbol, size_t size, size_t offset, cudaMemcpyKind kind) {
  char* from = nullptr;
  const cudaError_t error = addressOf(&from, symbol, offset, size);
  return error != cudaSuccess ? error : cudaMemcpy(to, from, size, kind);
}

cudaError_t cudaMemcpyFromSymbolAsync(
    void* to,
    const void* symbol,
    size_t size,
    size_t offset,
    cudaMemcpyKind kind,
    cudaStream_t stream) {
  char* from = nullptr;
  const cudaError_t error = addressOf(&from, symbol, offset, size);
  return error != cudaSuccess ? error : cudaMemcpyAsync(to, from, size, kind, stream);
}

} // extern "C"

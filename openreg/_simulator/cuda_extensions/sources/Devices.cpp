// The CUDA runtime's devices and errors. See Note [CUDA extensions].
#include <cuda_runtime_api.h>
#include <cxxabi.h>

#include <climits>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>

#include "Calls.h"

using namespace openreg::cuda_extensions;

namespace {

/// The name of an attribute in `torch.cuda.get_device_properties`, or null.
const char* propertyOf(cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      return "major";
    case cudaDevAttrComputeCapabilityMinor:
      return "minor";
    case cudaDevAttrMultiProcessorCount:
      return "multi_processor_count";
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      return "max_threads_per_multi_processor";
    case cudaDevAttrMaxThreadsPerBlock:
    case cudaDevAttrMaxBlockDimX:
    case cudaDevAttrMaxBlockDimY:
      return "max_threads_per_block";
    case cudaDevAttrMaxSharedMemoryPerBlock:
      return "shared_memory_per_block";
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return "shared_memory_per_block_optin";
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
      return "shared_memory_per_multiprocessor";
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor:
      return "regs_per_multiprocessor";
    case cudaDevAttrWarpSize:
      return "warp_size";
    case cudaDevAttrL2CacheSize:
      return "L2_cache_size";
    case cudaDevAttrClockRate:
      return "clock_rate";
    case cudaDevAttrMemoryClockRate:
      return "memory_clock_rate";
    case cudaDevAttrGlobalMemoryBusWidth:
      return "memory_bus_width";
    case cudaDevAttrPciBusId:
      return "pci_bus_id";
    case cudaDevAttrPciDeviceId:
      return "pci_device_id";
    case cudaDevAttrPciDomainId:
      return "pci_domain_id";
    case cudaDevAttrIntegrated:
      return "is_integrated";
    case cudaDevAttrMaxBlocksPerMultiprocessor:
      return "max_blocks_per_multi_processor";
    case cudaDevAttrReservedSharedMemoryPerBlock:
      return "reserved_shared_memory_per_block";
    default:
      return nullptr;
  }
}

/// An attribute that is the same on every card, or -1.
int constantOf(cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrMaxBlockDimZ:
      return 64;
    case cudaDevAttrMaxGridDimX:
    case cudaDevAttrMaxPitch:
      return INT_MAX;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ:
      return 65535;
    case cudaDevAttrTotalConstantMemory:
      return 65536;
    case cudaDevAttrCanMapHostMemory:
    case cudaDevAttrConcurrentKernels:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrUnifiedAddressing:
      return 1;
    case cudaDevAttrClusterLaunch:
    case cudaDevAttrComputeMode:
    case cudaDevAttrCooperativeLaunch:
    case cudaDevAttrEccEnabled:
    case cudaDevAttrMemoryPoolsSupported:
      return 0;
    default:
      return -1;
  }
}

} // namespace

extern "C" {

cudaError_t cudaPeekAtLastError() {
  return static_cast<cudaError_t>(lastError());
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  clearLastError();
  return error;
}

const char* cudaGetErrorName(cudaError_t error) {
  return get<const char*>("error_name", error);
}

const char* cudaGetErrorString(cudaError_t error) {
  return get<const char*>("error_string", error);
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  return cudaRuntimeGetVersion(version);
}

cudaError_t cudaGetDeviceCount(int* count) {
  return ask(count, "device_count");
}

cudaError_t cudaGetDevice(int* device) {
  return ask(device, "current_device");
}

cudaError_t cudaSetDevice(int device) {
  return tell("set_device", device);
}

cudaError_t cudaDeviceSynchronize() {
  return tell("synchronize_device");
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache /*preference*/) {
  return cudaSuccess;
}

/// The limits are those of stacks, heaps and buffers, which have no fixed size here.
cudaError_t cudaDeviceSetLimit(cudaLimit /*limit*/, size_t /*value*/) {
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  if (const char* const name = propertyOf(attribute)) {
    return ask(value, "device_property", device, name);
  }
  if (constantOf(attribute) < 0) {
    return tell("refuse", ("The device attribute " + std::to_string(attribute)).c_str());
  }
  *value = constantOf(attribute);
  return tell("check_device", device);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const char* name = nullptr;
  if (const cudaError_t error = ask(&name, "device_property", device, "name")) {
    return error;
  }
  const auto read = [device](cudaDeviceAttr attribute) {
    int value = 0;
    cudaDeviceGetAttribute(&value, attribute, device);
    return value;
  };
  cudaDeviceProp& all = *properties = {};
  std::strncpy(all.name, name, sizeof(all.name) - 1);
  all.totalGlobalMem = get<size_t>("device_property", device, "total_memory");
  all.major = read(cudaDevAttrComputeCapabilityMajor);
  all.minor = read(cudaDevAttrComputeCapabilityMinor);
  all.multiProcessorCount = read(cudaDevAttrMultiProcessorCount);
  all.maxThreadsPerMultiProcessor = read(cudaDevAttrMaxThreadsPerMultiProcessor);
  all.maxBlocksPerMultiProcessor = read(cudaDevAttrMaxBlocksPerMultiprocessor);
  all.maxThreadsPerBlock = read(cudaDevAttrMaxThreadsPerBlock);
  all.maxThreadsDim[0] = all.maxThreadsDim[1] = all.maxThreadsPerBlock;
  all.maxThreadsDim[2] = constantOf(cudaDevAttrMaxBlockDimZ);
  all.maxGridSize[0] = constantOf(cudaDevAttrMaxGridDimX);
  all.maxGridSize[1] = all.maxGridSize[2] = constantOf(cudaDevAttrMaxGridDimY);
  all.sharedMemPerBlock = read(cudaDevAttrMaxSharedMemoryPerBlock);
  all.sharedMemPerBlockOptin = read(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  all.sharedMemPerMultiprocessor = read(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  all.reservedSharedMemPerBlock = read(cudaDevAttrReservedSharedMemoryPerBlock);
  all.regsPerBlock = all.regsPerMultiprocessor = read(cudaDevAttrMaxRegistersPerBlock);
  all.warpSize = read(cudaDevAttrWarpSize);
  all.l2CacheSize = read(cudaDevAttrL2CacheSize);
  all.memoryBusWidth = read(cudaDevAttrGlobalMemoryBusWidth);
  all.pciBusID = read(cudaDevAttrPciBusId);
  all.totalConstMem = constantOf(cudaDevAttrTotalConstantMemory);
  all.memPitch = constantOf(cudaDevAttrMaxPitch);
  all.canMapHostMemory = all.concurrentKernels = all.managedMemory = all.unifiedAddressing = 1;
  return cudaSuccess;
}

} // extern "C"

/// What each call does that has no stand-in. See libraries.py.
extern "C" int openregRefuse(const char* symbol) {
  const std::unique_ptr<char, void (*)(void*)> readable(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  return tell("refuse", readable ? readable.get() : symbol);
}

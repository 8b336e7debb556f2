// The devices' properties, and their streams and events.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <utility>

#include "Idle.h"

namespace idle {
namespace {

constexpr int kDeviceCount = 2;

thread_local int device = 0;
thread_local cudaError_t lastError = cudaSuccess;

const char* setting(const std::string& name) {
  const char* const value = std::getenv(("IDLE_CUDA_" + name).c_str());
  if (value == nullptr) {
    std::abort(); // environment.py sets them all.
  }
  return value;
}

int figure(const std::string& name) {
  return std::stoi(setting(name));
}

cudaDeviceProp readCard() {
  cudaDeviceProp card{};
  std::strncpy(card.name, setting("NAME"), sizeof(card.name) - 1);
  card.major = figure("MAJOR");
  card.minor = figure("MINOR");
  card.totalGlobalMem = std::stoull(setting("TOTAL_MEMORY"));
  card.multiProcessorCount = figure("MULTI_PROCESSOR_COUNT");
  card.maxThreadsPerMultiProcessor = figure("MAX_THREADS_PER_MULTI_PROCESSOR");
  card.l2CacheSize = figure("L2_CACHE_SIZE");
  card.sharedMemPerMultiprocessor = figure("SHARED_MEMORY_PER_MULTIPROCESSOR");
  card.sharedMemPerBlockOptin = figure("SHARED_MEMORY_PER_BLOCK_OPTIN");
  card.memoryBusWidth = figure("MEMORY_BUS_WIDTH");
  // The same on every card.
  card.warpSize = 32;
  card.maxThreadsPerBlock = 1024;
  card.maxThreadsDim[0] = card.maxThreadsDim[1] = 1024;
  card.maxThreadsDim[2] = 64;
  card.maxGridSize[0] = INT32_MAX;
  card.maxGridSize[1] = card.maxGridSize[2] = 65535;
  card.maxBlocksPerMultiProcessor = card.maxThreadsPerMultiProcessor / 64;
  card.regsPerBlock = card.regsPerMultiprocessor = 65536;
  card.sharedMemPerBlock = 49152;
  card.unifiedAddressing = card.cooperativeLaunch = card.canMapHostMemory = 1;
  return card;
}

std::map<cudaDeviceAttr, size_t> readAttributes() {
  const cudaDeviceProp& own = card();
  return {
      {cudaDevAttrMaxThreadsPerBlock, own.maxThreadsPerBlock},
      {cudaDevAttrMaxBlockDimX, own.maxThreadsDim[0]},
      {cudaDevAttrMaxBlockDimY, own.maxThreadsDim[1]},
      {cudaDevAttrMaxBlockDimZ, own.maxThreadsDim[2]},
      {cudaDevAttrMaxGridDimX, own.maxGridSize[0]},
      {cudaDevAttrMaxGridDimY, own.maxGridSize[1]},
      {cudaDevAttrMaxGridDimZ, own.maxGridSize[2]},
      {cudaDevAttrWarpSize, own.warpSize},
      {cudaDevAttrMaxRegistersPerBlock, own.regsPerBlock},
      {cudaDevAttrMultiProcessorCount, own.multiProcessorCount},
      {cudaDevAttrMaxThreadsPerMultiProcessor, own.maxThreadsPerMultiProcessor},
      {cudaDevAttrMaxBlocksPerMultiprocessor, own.maxBlocksPerMultiProcessor},
      {cudaDevAttrComputeCapabilityMajor, own.major},
      {cudaDevAttrComputeCapabilityMinor, own.minor},
      {cudaDevAttrL2CacheSize, own.l2CacheSize},
      {cudaDevAttrMaxSharedMemoryPerBlock, own.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, own.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, own.sharedMemPerMultiprocessor},
      {cudaDevAttrGlobalMemoryBusWidth, own.memoryBusWidth},
      {cudaDevAttrClockRate, figure("CLOCK_RATE")},
      {cudaDevAttrMemoryClockRate, figure("MEMORY_CLOCK_RATE")}};
}

int succeed() {
  return 0;
}

} // namespace

const cudaDeviceProp& card() {
  static const cudaDeviceProp properties = readCard();
  return properties;
}

int currentDevice() {
  return device;
}

cudaError_t fail(cudaError_t error) {
  lastError = error;
  return error;
}

} // namespace idle

extern "C" {

cudaError_t cudaGetLastError() {
  return std::exchange(idle::lastError, cudaSuccess);
}

cudaError_t cudaPeekAtLastError() {
  return idle::lastError;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return cudaDriverGetVersion(version);
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = idle::kDeviceCount;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = idle::device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= idle::kDeviceCount) {
    return idle::fail(cudaErrorInvalidDevice);
  }
  idle::device = device;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = idle::card();
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  static const auto known = idle::readAttributes();
  const auto found = known.find(attribute);
  *value = found == known.end() ? 0 : static_cast<int>(found->second);
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int /*device*/, int /*peer*/) {
  *can = 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/, int /*rank*/) {
  return idle::newHandle(stream);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(
    cudaStream_t stream,
    cudaStreamCaptureStatus* status,
    unsigned long long* /*id*/,
    cudaGraph_t* /*graph*/,
    const cudaGraphNode_t** /*dependencies*/,
    const cudaGraphEdgeData** /*edges*/,
    size_t* /*count*/) {
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return idle::newHandle(event);
}

/// Long enough that a benchmark repeats its kernel only a few times.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t /*start*/, cudaEvent_t /*end*/) {
  *milliseconds = 50;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(
    const char* name,
    void** function,
    unsigned /*version*/,
    unsigned long long /*flags*/,
    cudaDriverEntryPointQueryResult* result) {
  void* const own = dlsym(RTLD_DEFAULT, name);
  *function = own != nullptr ? own : reinterpret_cast<void*>(idle::succeed);
  if (result != nullptr) {
    *result = cudaDriverEntryPointSuccess;
  }
  return cudaSuccess;
}

// The driver's API, whose attributes have the runtime's numbers.

int cuDriverGetVersion(int* version) {
  return cudaDriverGetVersion(version);
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return cudaDeviceGetAttribute(value, static_cast<cudaDeviceAttr>(attribute), device);
}

int cuCtxGetCurrent(const void** context) {
  *context = &idle::card();
  return 0;
}

int cuDevicePrimaryCtxGetState(int /*device*/, unsigned* flags, int* isActive) {
  *flags = 0;
  *isActive = 1;
  return 0;
}

int cuGetErrorString(int /*error*/, const char** text) {
  *text = "an error of the idle runtime";
  return 0;
}

} // extern "C"

// The CUDA runtime's streams and events. See Note [CUDA extensions].
#include <cuda_runtime_api.h>

#include "Calls.h"

using namespace openreg::cuda_extensions;

namespace {

/// Work that is pending is not an error to remember.
template <typename Handle>
cudaError_t query(const char* name, Handle handle) {
  bool isDone = false;
  const cudaError_t error = ask(&isDone, name, handle);
  return error != cudaSuccess || isDone ? error : cudaErrorNotReady;
}

} // namespace

extern "C" {

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return ask(stream, "create_stream", (flags & cudaStreamNonBlocking) == 0, priority);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return tell("destroy_stream", stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return tell("synchronize_stream", stream);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return query("query_stream", stream);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return tell("wait_for_event", stream, event);
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return ask(priority, "stream_priority", stream);
}

#if CUDART_VERSION >= 12080
cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return ask(device, "stream_device", stream);
}
#endif

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least != nullptr) {
    *least = get<int>("priority_range", 0);
  }
  if (greatest != nullptr) {
    *greatest = get<int>("priority_range", 1);
  }
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return ask(status, "is_capturing", stream);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return ask(event, "create_event", (flags & cudaEventDisableTiming) == 0);
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return tell("destroy_event", event);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return tell("record_event", event, stream);
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned /*flags*/) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return query("query_event", event);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return tell("synchronize_event", event);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return tell("elapsed_time", milliseconds, start, end);
}

} // extern "C"

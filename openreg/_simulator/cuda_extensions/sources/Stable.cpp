// The CUDA half of torch's stable C API. See Note [CUDA extensions].
#include <c10/cuda/CUDAGuard.h>
#include <dlfcn.h>

#include <cstring>

#include "Bridge.h"

namespace {

using c10::cuda::CUDAStream;

/// These calls return a failure, where the C++ ones throw.
template <typename Action>
int32_t attempt(Action action) {
  try {
    action();
    return 0;
  } catch (const c10::Error&) {
    return 1;
  }
}

CUDAStream streamAt(void* handle, int32_t device) {
  return c10::cuda::getStreamFromExternal(static_cast<cudaStream_t>(handle), device);
}

} // namespace

extern "C" {

int32_t aoti_torch_device_type_cuda() {
  return static_cast<int32_t>(c10::kCUDA);
}

/// `STABLE_TORCH_LIBRARY_IMPL` gives its key as text.
int32_t aoti_torch_library_init_impl(
    const char* name, const char* key, const char* file, uint32_t line, void** library) {
  std::string ours = key;
  if (ours.ends_with("CUDA")) {
    ours.replace(ours.size() - 4, 4, "PrivateUse1");
  }
  const auto real =
      reinterpret_cast<decltype(&aoti_torch_library_init_impl)>(dlsym(RTLD_NEXT, __func__));
  return real(name, ours.c_str(), file, line, library);
}

int32_t aoti_torch_create_cuda_guard(int32_t device, c10::cuda::CUDAGuard** guard) {
  return attempt([&] { *guard = new c10::cuda::CUDAGuard(device); });
}

int32_t aoti_torch_cuda_guard_set_index(c10::cuda::CUDAGuard* guard, int32_t device) {
  return attempt([&] { guard->set_index(device); });
}

int32_t aoti_torch_delete_cuda_guard(c10::cuda::CUDAGuard* guard) {
  return attempt([&] { delete guard; });
}

int32_t aoti_torch_get_current_cuda_stream(int32_t device, void** stream) {
  return attempt([&] { *stream = c10::cuda::getCurrentCUDAStream(device).stream(); });
}

int32_t torch_set_current_cuda_stream(void* stream, int32_t device) {
  return attempt([&] { c10::cuda::setCurrentCUDAStream(streamAt(stream, device)); });
}

int32_t torch_get_cuda_stream_from_pool(bool isHighPriority, int32_t device, void** stream) {
  return attempt([&] { *stream = c10::cuda::getStreamFromPool(isHighPriority, device).stream(); });
}

int32_t torch_cuda_stream_synchronize(void* stream, int32_t device) {
  return attempt([&] { streamAt(stream, device).synchronize(); });
}

int32_t torch_c10_cuda_check_msg(
    int32_t error, const char*, const char*, uint32_t, bool, char** message) {
  *message = nullptr;
  try {
    if (error != cudaSuccess) {
      openreg::cuda_extensions::throwError(error);
    }
  } catch (const c10::Error& failure) {
    *message = strdup(failure.what_without_backtrace());
  }
  return 0;
}

void torch_c10_cuda_free_error_msg(char* message) {
  std::free(message);
}

} // extern "C"

/// Typed forms of `call`. See Note [CUDA extensions].
#pragma once

#include <driver_types.h>

#include <type_traits>

#include "Bridge.h"

namespace openreg::cuda_extensions {

template <typename T>
int64_t toWord(T value) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<int64_t>(value);
  } else {
    return static_cast<int64_t>(value);
  }
}

template <typename... Arguments>
cudaError_t tell(const char* name, Arguments... arguments) {
  return static_cast<cudaError_t>(call(name, {toWord(arguments)...}).error);
}

/// Stores the answer in `result`, unless the call fails.
template <typename T, typename... Arguments>
cudaError_t ask(T* result, const char* name, Arguments... arguments) {
  if (result == nullptr) {
    return tell("fail", cudaErrorInvalidValue);
  }
  const Reply reply = call(name, {toWord(arguments)...});
  if (reply.error == 0) {
    if constexpr (std::is_pointer_v<T>) {
      *result = reinterpret_cast<T>(reply.value);
    } else {
      *result = static_cast<T>(reply.value);
    }
  }
  return static_cast<cudaError_t>(reply.error);
}

/// For a call whose failure has no way to be returned.
template <typename T, typename... Arguments>
T get(const char* name, Arguments... arguments) {
  T result{};
  if (const cudaError_t error = ask(&result, name, arguments...)) {
    throwError(error);
  }
  return result;
}

} // namespace openreg::cuda_extensions

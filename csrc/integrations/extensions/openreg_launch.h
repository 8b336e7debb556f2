/// Launching a kernel from outside the backend, in C. The kernel passes the same stack of handlers
/// as the backend's own. Link with `libopenreg_runtime.so`.
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/// As in torch's stable C API. In C++ it is the address of an `at::Tensor`.
typedef struct AtenTensorOpaque* AtenTensorHandle;

typedef struct openregLaunchInfo {
  const char* op; ///< The name by which tools call the kernel.
  /// Strided tensors on one device. One that is updated is in both lists.
  const AtenTensorHandle* reads;
  size_t readCount;
  const AtenTensorHandle* writes;
  size_t writeCount;
  const void* arguments; ///< Plain data, which is copied.
  size_t argumentSize;
} openregLaunchInfo;

/// `data` has the address of the first element of each read, and then of each write. Returns null,
/// or a message, which the stream's next synchronization raises.
typedef const char* (*openregKernel)(void* const* data, const void* arguments);

/// Runs `kernel` on the current stream of the tensors' device: now, or later on another thread.
/// Returns null, or else why it was not launched. That text is valid until this thread's next call.
const char* openregLaunch(const openregLaunchInfo* info, openregKernel kernel);

#ifdef __cplusplus
} // extern "C"

namespace openreg {

/// The same for C++. It throws the failure itself, whose type Python then sees.
void launchOrThrow(const openregLaunchInfo& info, openregKernel kernel);

} // namespace openreg
#endif

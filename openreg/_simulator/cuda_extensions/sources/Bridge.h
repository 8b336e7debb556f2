/// Note [CUDA extensions]
///
/// An extension's host code is compiled unchanged. Three things make it openreg's:
///
///   - In its copy of torch's enumerations, `CUDA` has the value of `PrivateUse1`. See headers.py.
///   - The sources in this folder are linked into it in place of libcudart, libc10_cuda and
///     libtorch_cuda. They are compiled on the user's machine, since they need NVIDIA's headers.
///   - Those sources only pass arguments on, through this header, to the Python modules that
///     calls.py lists. Its functions are in libopenreg_cuda.so, which needs no such headers.
///
/// After a change to this header or to a call's arguments, raise the number in that library's
/// soname.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>

namespace at {
struct Generator;
} // namespace at

namespace c10 {
struct GeneratorImpl;
} // namespace c10

#pragma GCC visibility push(default)
namespace openreg::cuda_extensions {

struct Reply {
  int error = 0; ///< A `cudaError_t`.
  int64_t value = 0;
};

/// Calls the Python function `name`, from any thread. A failure for which CUDA has a code is
/// returned, and becomes the thread's last error. Any other is thrown, and reaches Python as it
/// was.
Reply call(const char* name, std::initializer_list<int64_t> arguments);

/// As `cudaPeekAtLastError`. Until it is cleared, torch's next kernel on this thread raises it.
int lastError();
void clearLastError();

/// Clears the last error, and throws `torch.AcceleratorError` with what is known about `error`.
[[noreturn]] void throwError(int error);

const at::Generator& defaultGeneratorOf(int device);
at::Generator newGeneratorFor(int device);

/// The seed and the offset at which each thread of a kernel may draw `words` numbers from Philox.
std::pair<uint64_t, uint64_t> reserveDraws(c10::GeneratorImpl& generator, uint64_t words);

} // namespace openreg::cuda_extensions
#pragma GCC visibility pop

/// Note [The device process]
///
/// With `OPENREG_EXECUTOR=daemon`, the fallback's kernels run in a child process. It maps the file
/// behind the window, so a device tensor travels as a description: an offset, sizes and strides.
/// Anything else that a kernel reads or makes is a *buffer* in the daemon's own memory.
///
/// The host sends a request, which is a row of commands, and waits for one reply: the warnings, a
/// failure if there was one, and the commands' answers in order. The first failure ends a request.
/// Both ends are the same build, so the format has no version.
#pragma once

#include <cstdint>

namespace openreg::daemon {

/// Arguments, and after the arrow the answer.
enum class Command : std::uint8_t {
  Send, ///< buffer, bytes. The host names the new buffer, so it need not wait to use it.
  Free, ///< first buffer, count. Frees those of the range that exist.
  Receive, ///< buffer -> bytes
  Store, ///< buffer, offset. Copies the buffer into device memory.
  Find, ///< libraries to load, operator -> whether the daemon has it
  Run, ///< See `Server::run`.
};

using BufferId = uint64_t;

/// Where the bytes of one storage are.
struct Memory {
  uint64_t place; ///< An offset into device memory, or a `BufferId`.
  uint64_t size;
  bool isShared;
  bool isResizable;
};

/// After a kernel, a storage whose bytes the host has to fetch from a buffer.
struct Fetch {
  uint64_t storage; ///< Its position in the call's `Codec`.
  BufferId buffer;
  uint64_t size;
  bool isNew; ///< A result, or a resized argument, for which the host has to allocate.
};

} // namespace openreg::daemon

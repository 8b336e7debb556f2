// Preloaded into every process of a dry run, where weights are zeros. Whichever library saves them,
// a long run of zeros at the end of a file becomes a hole, which takes no space on the disk.
// See Note [Weights on the host].
#undef _FILE_OFFSET_BITS // It would rename the functions that are defined here.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

namespace {

constexpr size_t kShortestHole = size_t{128} << 10U;

template <typename Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

bool isLongRunOfZeros(const void* data, size_t size) {
  const auto* const bytes = static_cast<const char*>(data);
  return size >= kShortestHole && bytes[0] == 0 && std::memcmp(bytes, bytes + 1, size - 1) == 0;
}

/// Does what writing `size` zeros at `offset` would do. Returns false if it cannot.
bool makeHole(int file, off_t offset, size_t size) {
  struct stat status{};
  if (offset < 0 || fstat(file, &status) != 0 || !S_ISREG(status.st_mode) ||
      (fcntl(file, F_GETFL) & O_APPEND) != 0) {
    return false;
  }
  static auto* const allocate = next<decltype(fallocate)>("fallocate");
  const auto length = static_cast<off_t>(size);
  constexpr int kPunch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
  if (offset < status.st_size && allocate(file, kPunch, offset, length) != 0) {
    return false;
  }
  // Writing the last byte extends the file and, unlike `ftruncate`, never cuts off what another
  // thread has written further on.
  static auto* const writeAt = next<decltype(pwrite)>("pwrite");
  return writeAt(file, "", 1, offset + length - 1) == 1;
}

/// The same at the file's position, which it moves on.
bool skipZeros(int file, const void* data, size_t size) {
  return isLongRunOfZeros(data, size) && makeHole(file, lseek(file, 0, SEEK_CUR), size) &&
      lseek(file, static_cast<off_t>(size), SEEK_CUR) >= 0;
}

} // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

ssize_t write(int file, const void* data, size_t size) {
  static auto* const real = next<decltype(write)>("write");
  return skipZeros(file, data, size) ? static_cast<ssize_t>(size) : real(file, data, size);
}

ssize_t pwrite(int file, const void* data, size_t size, off_t offset) {
  static auto* const real = next<decltype(pwrite)>("pwrite");
  if (isLongRunOfZeros(data, size) && makeHole(file, offset, size)) {
    return static_cast<ssize_t>(size);
  }
  return real(file, data, size, offset);
}

ssize_t pwrite64(int file, const void* data, size_t size, off64_t offset) {
  return pwrite(file, data, size, offset);
}

/// C++'s streams write what they have buffered and a large block in one call.
ssize_t writev(int file, const iovec* blocks, int count) {
  static auto* const real = next<decltype(writev)>("writev");
  if (count != 2 || !isLongRunOfZeros(blocks[1].iov_base, blocks[1].iov_len)) {
    return real(file, blocks, count);
  }
  const ssize_t first = write(file, blocks[0].iov_base, blocks[0].iov_len);
  if (first != static_cast<ssize_t>(blocks[0].iov_len)) {
    return first;
  }
  const ssize_t second = write(file, blocks[1].iov_base, blocks[1].iov_len);
  return second < 0 && first > 0 ? first : first + second;
}

size_t fwrite(const void* data, size_t size, size_t count, FILE* stream) {
  static auto* const real = next<decltype(fwrite)>("fwrite");
  const size_t total = size * count;
  if (isLongRunOfZeros(data, total) && fflush(stream) == 0 &&
      makeHole(fileno(stream), ftello(stream), total) &&
      fseeko(stream, static_cast<off_t>(total), SEEK_CUR) == 0) {
    return count;
  }
  return real(data, size, count, stream);
}

/// NumPy reserves an array's space before it writes.
int fallocate(int file, int mode, off_t offset, off_t size) {
  static auto* const real = next<decltype(fallocate)>("fallocate");
  return mode == FALLOC_FL_KEEP_SIZE ? 0 : real(file, mode, offset, size);
}

int fallocate64(int file, int mode, off64_t offset, off64_t size) {
  return fallocate(file, mode, offset, size);
}

/// torch maps a checkpoint as private and writable. Linux refuses that for a file that is larger
/// than the host's memory, unless it is told to reserve none. `dlsym` may allocate, and an
/// allocator may call this, so it goes straight to the kernel.
void* mmap(void* address, size_t size, int protection, int flags, int file, off_t offset) {
  if ((flags & MAP_TYPE) == MAP_PRIVATE && (flags & MAP_ANONYMOUS) == 0) {
    flags |= MAP_NORESERVE;
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the system call gives the address as a number.
  return reinterpret_cast<void*>(syscall(SYS_mmap, address, size, protection, flags, file, offset));
}

void* mmap64(void* address, size_t size, int protection, int flags, int file, off64_t offset) {
  return mmap(address, size, protection, flags, file, offset);
}

} // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility pop

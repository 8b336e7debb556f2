#include "simulator/window/IdlePages.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/Window.h"

namespace openreg {
namespace {

size_t bytesIntoPage(const char* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) % getpagesize();
}

/// Of all devices. Only pages that have been touched count.
size_t residentBytes() {
  struct stat status{};
  return fstat(detail::window.file, &status) == 0 ? status.st_blocks * size_t{S_BLKSIZE} : 0;
}

/// Judges a block by the page in its middle.
bool isResident(const char* block, size_t size) {
  const char* const middle = toWindow(block + (size / 2));
  unsigned char state = 0;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it only asks about the address.
  mincore(const_cast<char*>(middle - bytesIntoPage(middle)), 1, &state);
  return (state & 1U) != 0;
}

} // namespace

bool PageBudget::take(const char* block, size_t size) {
  inUse_ += size;
  peak_ = std::max(peak_, inUse_);
  // Reusing pages is what the cache is for, and adds nothing.
  if (isResident(block, size)) {
    return false;
  }
  // With less room, the gaps between an ordinary training step's blocks would be given back and
  // faulted in again at every step.
  constexpr size_t kLeastRoom = size_t{64} << 20U;
  const size_t budget = std::max(peak_ + (peak_ / 2), std::max(peak_, floor_) + kLeastRoom);
  return residentBytes() + size > budget;
}

void PageBudget::discarded() {
  floor_ = residentBytes();
}

void discardPages(char* devicePointer, size_t size) {
  char* const first = toWindow(devicePointer) + getpagesize() - 1;
  char* const begin = first - bytesIntoPage(first);
  char* const end = toWindow(devicePointer) + size - bytesIntoPage(toWindow(devicePointer) + size);
  if (begin < end) {
    madvise(begin, end - begin, MADV_REMOVE); // Should that fail, the pages merely stay.
  }
}

} // namespace openreg

#include "simulator/window/IdlePages.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/allocator/Caches.h"
#include "simulator/window/Mapping.h"

namespace openreg {
namespace {

size_t bytesIntoPage(const char* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) % getpagesize();
}

/// Returns the block's whole pages to the host, now. They read as zeros afterwards.
void discardPages(const Block& block) {
  char* const first = toWindow(block.pointer) + getpagesize() - 1;
  char* const last = toWindow(block.pointer) + block.size;
  char* const begin = first - bytesIntoPage(first);
  char* const end = last - bytesIntoPage(last);
  if (begin < end) {
    madvise(begin, end - begin, MADV_REMOVE); // Should that fail, the pages merely stay.
  }
}

} // namespace

size_t residentBytes() {
  struct stat status{};
  return fstat(window.file, &status) == 0 ? status.st_blocks * size_t{S_BLKSIZE} : 0;
}

size_t missingBytes(const void* pointer, size_t size) {
  const char* const first = toWindow(static_cast<const char*>(pointer));
  const size_t page = getpagesize();
  std::vector<unsigned char> states((bytesIntoPage(first) + size + page - 1) / page);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it only asks about the addresses.
  mincore(const_cast<char*>(first - bytesIntoPage(first)), states.size() * page, states.data());
  return page * std::ranges::count_if(states, [](unsigned char each) { return (each & 1U) == 0; });
}

void discardIdleBlocks() {
  std::map<const BlockPool*, bool> isIdle;
  caches().forEachBlock([&](const Block& block) {
    const PoolOwner& owner = block.pool->owner();
    if (!block.free || owner.id != c10::MempoolId_t()) {
      return;
    }
    const auto [entry, added] = isIdle.try_emplace(block.pool);
    if (added) {
      const c10::Stream stream(
          c10::Stream::UNSAFE, {kOpenReg, owner.cache->device()}, owner.stream);
      // Asking the stream itself would collect a kernel's failure.
      entry->second = Event(Stream(stream)).query();
    }
    if (entry->second) {
      discardPages(block);
    }
  });
}

void limitIdlePages(const char* block, size_t size, bool taken) {
  static std::mutex mutex;
  static size_t inUse = 0;
  static size_t peak = 0;
  static size_t floor = 0; // What the last discarding could not give back.
  const std::scoped_lock lock(mutex);
  inUse = taken ? inUse + size : inUse - size;
  peak = std::max(peak, inUse);
  // Reusing pages is what the cache is for, and adds nothing. The middle one stands for all.
  if (!taken || missingBytes(block + (size / 2), 1) == 0) {
    return;
  }
  // With less room, the gaps between an ordinary training step's blocks would be given back and
  // faulted in again at every step.
  constexpr size_t kLeastRoom = size_t{64} << 20U;
  if (residentBytes() + size > std::max(peak + (peak / 2), std::max(peak, floor) + kLeastRoom)) {
    discardIdleBlocks();
    floor = residentBytes();
  }
}

} // namespace openreg

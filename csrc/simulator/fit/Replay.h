/// What the caching allocator would reserve for a list of allocations, on a card of another size.
#pragma once

#include <c10/core/Stream.h>

#include <vector>

namespace openreg::fit {

struct Lifetime {
  double start;
  double end;
  size_t size;
  c10::StreamId stream;
};

/// The peak of reserved memory under each limit. As in a dry run, the cache is emptied at the
/// limit, which is then raised if that was not enough. No device is used.
std::vector<size_t> replay(
    const std::vector<Lifetime>& lifetimes, const std::vector<size_t>& limits);

} // namespace openreg::fit

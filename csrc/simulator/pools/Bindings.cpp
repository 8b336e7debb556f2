// The allocator's private pools, which graphs and `torch.cuda.MemPool` allocate from.
#include <pybind11/stl.h>

#include "python/Bindings.h"
#include "runtime/allocator/Caches.h"

namespace openreg::pools {
namespace {

using Id = c10::MempoolId_t;
using Index = c10::DeviceIndex;

BlockCache::PrivatePool& find(BlockCache& cache, Id id) {
  const auto found = cache.privatePools.find(id);
  TORCH_CHECK(
      found != cache.privatePools.end() && found->second.users > 0, "There is no memory pool (",
      id.first, ", ", id.second, ") in use on device ", static_cast<int>(cache.device()));
  return found->second;
}

void release(Index device, Id id) {
  caches().with(device, [&](BlockCache& cache) {
    BlockCache::PrivatePool& pool = find(cache, id);
    const auto isRouted = [&](const auto& route) { return route.second == id; };
    TORCH_CHECK(
        pool.users > 1 ||
            (std::ranges::none_of(cache.routes, isRouted) &&
             std::ranges::none_of(cache.threadRoutes, isRouted)),
        "A memory pool cannot be released while allocations are going to it");
    pool.users--;
  });
}

/// Returns the pool that it replaces.
std::optional<Id> routeThread(Index device, std::optional<Id> id) {
  return caches().with(device, [&](BlockCache& cache) {
    if (id) {
      find(cache, *id);
    }
    const auto previous = cache.threadRoutes.extract(std::this_thread::get_id());
    if (id) {
      cache.threadRoutes.emplace(std::this_thread::get_id(), *id);
    }
    return previous ? std::optional(previous.mapped()) : std::nullopt;
  });
}

/// By pool and kind of block: the current value, the peak, and the totals allocated and freed.
std::map<Id, std::vector<std::array<int64_t, 4>>> reservedBytes(Index device) {
  std::map<Id, std::vector<std::array<int64_t, 4>>> all;
  caches().with(device, [&](BlockCache& cache) {
    for (const auto& [id, pool] : cache.privatePools) {
      for (const auto& stat : pool.reserved) {
        all[id].push_back({stat.current, stat.peak, stat.allocated, stat.freed});
      }
    }
  });
  return all;
}

/// By address: the size, and the size that was asked for.
std::map<uintptr_t, std::pair<size_t, size_t>> liveBlocks(Index device, Id id) {
  std::map<uintptr_t, std::pair<size_t, size_t>> live;
  caches().with(device, [&](BlockCache& cache) {
    find(cache, id);
    cache.forEachBlock([&](const Block& block) {
      if (block.pool->owner().id == id && block.counted && !block.retiring) {
        live[reinterpret_cast<uintptr_t>(block.pointer)] = {block.size, size_t{block.requested}};
      }
    });
  });
  return live;
}

/// A pool gives out its best fit, so every other free block is held while this one is cut.
Block* takeAt(BlockCache& cache, uintptr_t address, size_t size) {
  const Block* around = nullptr;
  std::vector<std::pair<BlockPool*, size_t>> free;
  cache.forEachBlock([&](const Block& block) {
    const auto start = reinterpret_cast<uintptr_t>(block.pointer);
    if (block.free) {
      free.emplace_back(block.pool, block.size);
      around = start <= address && address + size <= start + block.size ? &block : around;
    }
  });
  TORCH_CHECK(around != nullptr, "The memory of a block in the checkpoint is in use, or gone");
  BlockPool& pool = *around->pool;
  const size_t gap = address - reinterpret_cast<uintptr_t>(around->pointer);
  std::vector<Block*> held;
  for (const auto& [owner, bytes] : free) {
    if (owner == &pool) {
      held.push_back(pool.take(bytes, /*isNew=*/true));
    }
  }
  const auto entry = std::ranges::find(held, around);
  pool.put(*entry);
  gap == 0 ? void(held.erase(entry)) : void(*entry = pool.take(gap));
  Block* const taken = pool.take(size, /*isNew=*/true);
  const bool isRight = taken != nullptr && reinterpret_cast<uintptr_t>(taken->pointer) == address;
  held.push_back(isRight ? nullptr : taken);
  for (Block* block : held) {
    if (block != nullptr) {
      pool.put(block);
    }
  }
  TORCH_CHECK(isRight, "The allocator's settings have changed since the checkpoint");
  return taken;
}

c10::Storage allocateAt(Index device, uintptr_t address, size_t size, size_t requested) {
  Block* const block = caches().with(device, [&](BlockCache& cache) {
    Block* const taken = takeAt(cache, address, size);
    taken->requested = requested;
    return taken;
  });
  void* const pointer = caches().adopt(block);
  c10::DataPtr data(pointer, pointer, freeDeviceMemory, {kOpenReg, caches().count(pointer)});
  return {c10::Storage::use_byte_size_t(), requested, std::move(data)};
}

/// Both are over the same memory, which one of them may own.
void swapOwners(const c10::Storage& first, const c10::Storage& second) {
  TORCH_CHECK(first.data() == second.data(), "The storages are over different memory");
  std::swap(first.mutable_data_ptr(), second.mutable_data_ptr());
}

void bindPools(py::module_& m) {
  def(m, "retain", [](Index device, Id id) {
    caches().with(device, [&](BlockCache& cache) { cache.privatePools[id].users++; });
  });
  def(m, "release", release);
  def(m, "users", [](Index device, Id id) {
    return caches().with(device, [&](BlockCache& cache) { return find(cache, id).users; });
  });
  def(m, "route_thread", routeThread);
  def(m, "reserved_bytes", reservedBytes);
  def(m, "live_blocks", liveBlocks);
  def(m, "allocate_at", allocateAt);
  def(m, "swap_owners", swapOwners);
  def(m, "owns_memory", [](const c10::Storage& storage) {
    return storage.data_ptr().get_deleter() == freeDeviceMemory;
  });
}

const bool poolsAreBound = addSubmodule("pools", bindPools);

} // namespace
} // namespace openreg::pools

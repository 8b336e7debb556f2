#include "runtime/allocator/BlockPool.h"

#include <c10/core/AllocatorConfig.h>

namespace openreg {
namespace {

int64_t bytesOf(const Block* block) {
  return static_cast<int64_t>(block->size);
}

bool isFree(const Block* neighbour) {
  return neighbour != nullptr && neighbour->free;
}

} // namespace

Block* BlockPool::addSegment(char* pointer, size_t size) { // NOLINT(*-non-const-parameter)
  auto* first =
      new Block{.pointer = pointer, .size = size, .pool = this, .segmentNumber = ++segmentsAdded_};
  insert(first);
  add(stats_.segment, 1);
  add(stats_.reserved_bytes, size);
  return first;
}

void BlockPool::removeSegment(Block* first) {
  remove(free_.find({first}));
  subtract(stats_.segment, 1);
  subtract(stats_.reserved_bytes, first->size);
  delete first;
}

Block* BlockPool::take(size_t size, bool isNew) {
  Block smallest{.pointer = nullptr, .size = size, .pool = this};
  const auto best = free_.lower_bound({&smallest});
  if (best == free_.end()) {
    return nullptr;
  }
  Block* const block = best->block;
  using Config = c10::CachingAllocator::AcceleratorAllocatorConfig;
  const bool isOversize = !small_ && block->size >= Config::max_split_size();
  if (isOversize && !isNew &&
      (size < Config::max_split_size() ||
       block->size - size >= Config::max_non_split_rounding_size())) {
    return nullptr;
  }
  const bool wasFragment = !block->isWholeSegment();
  block->free = false;
  // A rest that is too small for this pool stays with the block.
  if (isOversize || block->size - size <= (small_ ? 0 : kLargestSmallBlock)) {
    remove(best);
    if (wasFragment) {
      countFragments(-1, -bytesOf(block));
    }
    return block;
  }
  Block* const tail = cutTail(block, size);
  if (best == free_.begin() || *std::prev(best) < Entry{tail}) {
    best->block = tail;
  } else {
    remove(best);
    insert(tail);
  }
  if (wasFragment) {
    countFragments(0, -bytesOf(block));
  } else {
    countFragments(1, bytesOf(tail));
  }
  return block;
}

void BlockPool::put(Block* block) {
  const int64_t freed = bytesOf(block);
  int64_t joins = 0;
  auto entry = free_.end(); // Of a neighbour that has been joined.
  if (isFree(block->next)) {
    entry = free_.find({block->next});
    ++joins;
  }
  if (isFree(block->previous)) {
    if (entry != free_.end()) {
      remove(entry);
      absorbNext(block);
    }
    block = block->previous;
    entry = free_.find({block});
    ++joins;
  }
  block->free = true;
  if (entry == free_.end()) {
    insert(block);
  } else {
    absorbNext(block);
    entry->block = block;
    if (const auto after = std::next(entry); after != free_.end() && *after < *entry) {
      remove(entry);
      insert(block);
    }
  }
  block->isWholeSegment() ? countFragments(-joins, freed - bytesOf(block))
                          : countFragments(1 - joins, freed);
}

/// Leaves `block` its first `size` bytes, and returns the rest, which is in no entry yet.
Block* BlockPool::cutTail(Block* block, size_t size) {
  Block* const tail = spareBlock_ ? spareBlock_.release() : new Block;
  *tail = {
      .pointer = block->pointer + size,
      .size = block->size - size,
      .pool = this,
      .segmentNumber = block->segmentNumber,
      .previous = block,
      .next = block->next};
  if (block->next != nullptr) {
    block->next->previous = tail;
  }
  block->next = tail;
  block->size = size;
  return tail;
}

void BlockPool::absorbNext(Block* block) {
  spareBlock_.reset(block->next);
  block->size += spareBlock_->size;
  block->next = spareBlock_->next;
  if (block->next != nullptr) {
    block->next->previous = block;
  }
}

void BlockPool::insert(Block* block) {
  if (spareEntry_) {
    spareEntry_.value().block = block;
    free_.insert(std::exchange(spareEntry_, {}));
  } else {
    free_.insert({block});
  }
}

void BlockPool::remove(Entries::iterator entry) {
  spareEntry_ = free_.extract(entry);
}

/// A fragment is a free block that shares its segment, and so cannot go back to the driver.
C10_ALWAYS_INLINE void BlockPool::countFragments(int64_t number, int64_t bytes) {
  adjust(stats_.inactive_split, kind(), number);
  adjust(stats_.inactive_split_bytes, kind(), bytes);
}

} // namespace openreg

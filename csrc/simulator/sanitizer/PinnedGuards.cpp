#include "simulator/sanitizer/PinnedGuards.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "runtime/Pointers.h"

namespace openreg::sanitizer {
namespace {

int64_t pageSize() {
  static const int64_t size = sysconf(_SC_PAGESIZE);
  return size;
}

int64_t pageBelow(int64_t offset) {
  return offset / pageSize() * pageSize();
}

int64_t pageAbove(int64_t offset) {
  return pageBelow(offset + pageSize() - 1);
}

/// The bytes of a copy's source that share their page with others.
std::string endsOf(const char* base, const Access& access) {
  if (access.writes) {
    return {};
  }
  const int64_t begin = access.region.begin();
  const int64_t end = access.region.end();
  const int64_t headEnd = std::min(pageAbove(begin), end);
  return std::string(base + begin, base + headEnd) +
      std::string(base + std::max(pageBelow(end), headEnd), base + end);
}

} // namespace

bool liftStaleGuard(const char* address) {
  const orPointerAttributes pinned = attributesOf(address);
  if (pinned.type != orMemoryTypeHost) {
    return false;
  }
  auto* const base = static_cast<char*>(pinned.base);
  return mprotect(base + pageBelow(address - base), pageSize(), PROT_READ | PROT_WRITE) == 0;
}

PinnedGuards::~PinnedGuards() {
  for (auto& [base, block] : blocks_) {
    mprotect(base, block.protectedBytes, PROT_READ | PROT_WRITE);
  }
}

/// Lifts every protection of the block, and looks for writes that slipped through.
void PinnedGuards::open(char* base, Block& block) {
  mprotect(base, block.protectedBytes, PROT_READ | PROT_WRITE);
  if (std::exchange(block.opened, false)) {
    std::erase_if(block.copies, [&](const Copy& copy) {
      const bool changed = copy.ends != endsOf(base, copy.access);
      if (changed) {
        raced_.push_back(copy.access);
      }
      return changed;
    });
  }
}

void PinnedGuards::close(char* base, Block& block) {
  if (block.copying > 0) {
    return;
  }
  for (Copy& copy : block.copies) {
    copy.ends = endsOf(base, copy.access);
  }
  for (const bool writes : {false, true}) { // The stricter protection last.
    for (const Copy& copy : block.copies) {
      if (copy.access.writes == writes) {
        const int64_t begin = pageBelow(copy.access.region.begin());
        const int64_t end = pageAbove(copy.access.region.end());
        block.protectedBytes = std::max<size_t>(block.protectedBytes, end);
        mprotect(base + begin, end - begin, writes ? PROT_NONE : PROT_READ);
      }
    }
  }
}

void PinnedGuards::beginCopy(char* base) {
  Block& block = blocks_[base];
  open(base, block);
  ++block.copying;
}

void PinnedGuards::endCopy(char* base, const Access& access) {
  const auto found = blocks_.find(base);
  if (found == blocks_.end() || found->second.copying == 0) {
    return; // It began before the sanitizer did.
  }
  Block& block = found->second;
  std::erase_if(block.copies, [&](const Copy& earlier) {
    return earlier.access.writes == access.writes && earlier.access.region == access.region &&
        earlier.access.work->stream == access.work->stream;
  });
  // Every copy protects them all again, so a dataset uploaded slice by slice needs a bound.
  constexpr size_t kMostCopies = 64;
  if (block.copies.size() == kMostCopies) {
    block.copies.erase(block.copies.begin());
  }
  block.copies.push_back({access, {}});
  --block.copying;
  close(base, block);
}

void PinnedGuards::retire(const Clock& host) {
  const auto isDone = [&](const Copy& copy) { return host.covers(copy.access.work->tick); };
  // An entry stays until its memory is freed, for a thread that faulted just before this.
  for (auto& [base, block] : blocks_) {
    if (std::ranges::any_of(block.copies, isDone)) {
      open(base, block);
      std::erase_if(block.copies, isDone);
      close(base, block);
    }
  }
}

void PinnedGuards::forget(char* base) {
  if (const auto found = blocks_.find(base); found != blocks_.end()) {
    open(base, found->second);
    blocks_.erase(found);
  }
}

bool PinnedGuards::onFault(const char* address, std::optional<Access>& raced) {
  const auto next = blocks_.upper_bound(address);
  if (next == blocks_.begin()) {
    return false;
  }
  auto& [base, block] = *std::prev(next);
  const int64_t offset = address - base;
  if (std::cmp_greater_equal(offset, block.protectedBytes)) {
    return false;
  }
  const auto isTargetOn = [&](int64_t begin, int64_t end) {
    return [=](const Copy& copy) {
      return copy.access.writes && copy.access.region.overlaps({begin, end - begin});
    };
  };
  auto hit = std::ranges::find_if(block.copies, isTargetOn(offset, offset + 1));
  const int64_t page = pageBelow(offset);
  // A page without a target is readable, so the fault was a write.
  if (std::ranges::none_of(block.copies, isTargetOn(page, page + pageSize()))) {
    hit = std::ranges::find_if(
        block.copies, [&](const Copy& copy) { return copy.access.region.overlaps({offset, 1}); });
  }
  if (hit != block.copies.end() && block.copying == 0) {
    raced = hit->access;
    block.copies.erase(hit);
    open(base, block);
    close(base, block);
  }
  mprotect(base + page, pageSize(), PROT_READ | PROT_WRITE);
  block.opened = block.copying == 0;
  anyOpened_ = true;
  return true;
}

void PinnedGuards::rearm() {
  if (!std::exchange(anyOpened_, false)) {
    return;
  }
  for (auto& [base, block] : blocks_) {
    if (block.opened) {
      open(base, block);
      close(base, block);
    }
  }
}

std::vector<Access> PinnedGuards::takeRaced() {
  return std::exchange(raced_, {});
}

} // namespace openreg::sanitizer

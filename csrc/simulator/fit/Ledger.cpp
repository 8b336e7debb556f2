#include "simulator/fit/Ledger.h"

#include <c10/core/GradMode.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "runtime/Launch.h"
#include "runtime/allocator/Caches.h"
#include "simulator/cards/Workspaces.h"
#include "simulator/sanitizer/Frontend.h"

namespace openreg::fit {
namespace {

// The events come under the allocator's lock, where neither Python nor the allocator can be called.
thread_local std::string allocatingLine;
thread_local std::optional<MemoryEvent> shortage;
thread_local bool isStepping = false;

struct Entry {
  size_t size;
  const std::string* line;
  Use use;
  uint64_t born; ///< Time counts allocations.
};

struct Book {
  Account account;
  ska::flat_hash_map<const void*, Entry> live;
  std::vector<Entry> freedSincePeak; ///< Of those that were live at it.
  uint64_t peakTime = 0;
};

class Ledger final : public Handler {
 public:
  Ledger() : Handler(Tier::Watch) {}

  void beforeAllocate(size_t /*size*/, c10::DeviceIndex device) override {
    allocatingLine = sanitizer::frontend.callSite();
    std::unique_lock lock(mutex);
    const bool isFirst = books.try_emplace(device).second;
    lock.unlock();
    if (isFirst) {
      setMemoryFraction(device, std::min(memoryFraction(device), shareOf(device, room)));
    }
  }

  void onMemoryEvent(const MemoryEvent& event) override {
    using enum MemoryEvent::Action;
    const std::scoped_lock lock(mutex);
    Book& book = books[event.device];
    book.account.reserved = std::max(book.account.reserved, event.reserved);
    if (event.action == ALLOC) {
      book.live[event.pointer] = {
          event.size, &*lines_.insert(allocatingLine).first, useNow(), ++time_};
      if (event.allocated > book.account.allocated) {
        book.account.allocated = event.allocated;
        book.peakTime = time_;
        book.freedSincePeak.clear();
      }
    } else if (event.action == FREE_REQUESTED) {
      if (const auto found = book.live.find(event.pointer); found != book.live.end()) {
        if (found->second.born <= book.peakTime) {
          book.freedSincePeak.push_back(found->second);
        }
        book.live.erase(found);
      }
    } else if (event.action == OOM) {
      shortage = event;
      if (!book.account.ranOut) {
        book.account.ranOut = {allocatingLine, event.size};
      }
    }
  }

  /// Grants just enough for the request, so that the peak of what is reserved is what is needed.
  bool reclaim() override {
    const std::optional<MemoryEvent> failed = std::exchange(shortage, std::nullopt);
    if (!failed || memoryFraction(failed->device) >= 1) {
      return false;
    }
    constexpr size_t kSharedSegment = size_t{20} << 20U;
    const double more =
        shareOf(failed->device, failed->size) + shareOf(failed->device, kSharedSegment);
    const double granted =
        std::max(memoryFraction(failed->device), shareOf(failed->device, failed->reserved));
    setMemoryFraction(failed->device, std::min(1.0, granted + more));
    return true;
  }

  size_t room = 0;
  std::mutex mutex;
  std::map<c10::DeviceIndex, Book> books;

 private:
  static double shareOf(c10::DeviceIndex device, size_t bytes) {
    return static_cast<double>(bytes) / static_cast<double>(deviceProperties(device).totalMemory);
  }

  /// A backward pass that records gradients is recomputing a checkpoint.
  static Use useNow() {
    const bool isBackward = isAutogradThread() && !c10::GradMode::is_enabled();
    return isBackward || isStepping || cards::isTakingTemporaries() ? Use::Temporary
                                                                    : Use::Activation;
  }

  std::set<std::string> lines_;
  uint64_t time_ = 0;
};

Ledger& ledger() {
  static auto& instance = *new Ledger();
  return instance;
}

} // namespace

void openLedger(size_t room) {
  ledger().room = room;
  attach(ledger());
}

void label(const std::vector<uintptr_t>& addresses, Use use) {
  const std::scoped_lock lock(ledger().mutex);
  for (auto& [device, book] : ledger().books) {
    for (const uintptr_t address : addresses) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only compared.
      const auto found = book.live.find(reinterpret_cast<const void*>(address));
      if (found != book.live.end()) {
        found->second.use = use;
      }
    }
  }
}

void setInOptimizerStep(bool isInStep) {
  isStepping = isInStep;
}

std::map<c10::DeviceIndex, Account> accounts(bool inDetail) {
  const std::scoped_lock lock(ledger().mutex);
  std::map<c10::DeviceIndex, Account> all;
  for (const auto& [device, book] : ledger().books) {
    Account& account = all[device] = book.account;
    if (!inDetail) {
      continue;
    }
    for (const Entry& entry : book.freedSincePeak) {
      account.atPeak[{*entry.line, entry.use}] += entry.size;
    }
    for (const auto& [address, entry] : book.live) {
      if (entry.born <= book.peakTime) {
        account.atPeak[{*entry.line, entry.use}] += entry.size;
      }
    }
  }
  return all;
}

} // namespace openreg::fit

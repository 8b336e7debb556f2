/// Note [Guarding pinned memory]
///
/// The host can reach pinned memory without any call that we see. So the pages of a pending copy
/// are protected, and a fault on them is the evidence.
///
/// A page at either end may also hold bytes that the host is free to use. A fault there lifts the
/// page's protection until the next device call. For a copy's source, a snapshot of the ends then
/// still shows a write.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "simulator/sanitizer/Access.h"

namespace openreg::sanitizer {

/// Makes `address` accessible if it is pinned, and returns whether so. For a fault whose guard
/// another thread has removed since.
bool liftStaleGuard(const char* address);

/// Not thread-safe. `base` is always the start of a pinned allocation.
class PinnedGuards {
 public:
  PinnedGuards() = default;
  PinnedGuards(const PinnedGuards&) = delete;
  PinnedGuards& operator=(const PinnedGuards&) = delete;
  ~PinnedGuards();

  /// Lets the driver at an allocation, for one copy.
  void beginCopy(char* base);
  /// Once that copy has really finished. From then on it counts as pending.
  void endCopy(char* base, const Access& access);

  /// Lifts the guards of copies that `host` covers.
  void retire(const Clock& host);
  void forget(char* base);

  /// Makes `address` accessible if a guard is why it faulted, and returns whether so. `raced` is
  /// set to the copy that the host interfered with, if any.
  bool onFault(const char* address, std::optional<Access>& raced);

  /// Protects again what faults have opened.
  void rearm();

  /// Copies whose source the snapshots have shown to change.
  std::vector<Access> takeRaced();

 private:
  struct Copy {
    Access access;
    std::string ends;
  };
  struct Block {
    std::vector<Copy> copies;
    size_t protectedBytes = 0; ///< No page from here on has been protected.
    int copying = 0;
    bool opened = false;
  };

  void open(char* base, Block& block);
  static void close(char* base, Block& block);

  std::map<char*, Block, std::less<>> blocks_;
  std::vector<Access> raced_;
  bool anyOpened_ = false;
};

} // namespace openreg::sanitizer

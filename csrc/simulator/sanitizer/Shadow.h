/// The sanitizer's picture of memory, and the rules that judge each launch against it.
#pragma once

#include <map>
#include <optional>

#include "simulator/sanitizer/FreedMemory.h"
#include "simulator/sanitizer/History.h"
#include "simulator/sanitizer/Operand.h"
#include "simulator/sanitizer/Report.h"
#include "simulator/sanitizer/WrittenBytes.h"

namespace openreg::sanitizer {

/// What is known of one allocation.
struct Block {
  Block(int64_t size, bool isWritten, std::string_view callSite = {})
      : written(size, isWritten), callSite(callSite) {}

  WrittenBytes written;
  std::string_view callSite; ///< From `callSite()`, which never frees it.
  History history;
  Accesses inherited; ///< Pending when a previous owner freed this memory.
  std::string remark; ///< Which kernel last left a part of it unwritten.
};

/// Not thread-safe. Memory allocated before it existed counts as written and as at rest.
class Shadow {
 public:
  void allocate(char* base, int64_t size, std::string_view callSite, const Clock& host);
  void free(char* base, Clocks& clocks, c10::ArrayRef<Stream> recorded);

  /// Finds the block of `operand`, which the functions below need. It is valid until the next
  /// allocation or free. A storage may begin in the middle of one, as DLPack's or a slice may.
  void locate(Operand& operand);

  /// The allocation that holds `address`, and its block, which is null if it has not been seen.
  std::pair<char*, Block*> find(char* address);

  /// Of a live allocation that has been seen, or zero.
  int64_t sizeOf(char* base) const;

  /// A race with an earlier use of this memory, by this tensor or by its previous owner.
  std::optional<Finding> checkOrder(const Operand& operand, const Clock& clock);
  std::optional<Finding> checkWritten(const Operand& operand);

  void record(const Operand& operand, const Clock& host);

  WrittenBytes& written(const Operand& operand) {
    return operand.block->written;
  }

  /// Something unseen may write the allocation that holds `address`.
  void assumeWritten(char* address);

  /// Makes each element of `to` as written as the one of `from` that a copy gives it.
  void copyWritten(const Operand& to, const Operand& from);
  /// Likewise for `cat`, whose `parts` make up all of `to`, and are not empty.
  void concatenateWritten(const Operand& to, c10::ArrayRef<Operand> parts);

 private:
  using Blocks = std::map<char*, Block>;

  Blocks::iterator blockHolding(char* address);
  /// `copyWritten` for the `shape` elements of `to` from storage offset `start` on.
  void copyElements(const Operand& to, c10::IntArrayRef shape, int64_t start, const Operand& from);

  Blocks blocks_;
  FreedMemory freed_;
};

} // namespace openreg::sanitizer

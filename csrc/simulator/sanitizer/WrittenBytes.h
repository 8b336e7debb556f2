#pragma once

#include <cstdint>
#include <vector>

#include "simulator/sanitizer/Region.h"

namespace openreg::sanitizer {

/// Which bytes of an allocation have been written. Costs a bit for each byte, but only while some
/// are and some are not.
class WrittenBytes {
 public:
  WrittenBytes(int64_t size, bool written) : size_(size), missing_(written ? 0 : size) {}

  int64_t size() const {
    return size_;
  }
  bool all() const {
    return missing_ == 0;
  }
  bool none() const {
    return missing_ == size_;
  }

  /// Bytes past the end count as written.
  bool all(int64_t begin, int64_t end) const;
  bool all(const Region& region) const;

  void set(int64_t begin, int64_t end, bool written);
  void set(const Region& region, bool written);

 private:
  int64_t size_;
  int64_t missing_;
  std::vector<uint64_t> bits_;
};

} // namespace openreg::sanitizer

/// The words of each finding.
#pragma once

#include <string>
#include <vector>

#include "simulator/sanitizer/Access.h"

namespace openreg::sanitizer {

struct Finding {
  std::string kind;
  std::string message;
  std::string op; ///< The operator or the kernel that makes the offending access.
  std::vector<std::string> lines; ///< Where: in the kernel, if it has source, and then the call.
};

Finding streamRace(const Access& earlier, const Access& now);
Finding useAfterFree(const Access& earlier, const Access& now);
Finding uninitializedRead(
    const Access& now, std::string_view allocationSite, const std::string& remark);

/// `copy` is a pending copy's access to pinned memory.
Finding hostRace(const Access& copy, const std::string& hostSite);

} // namespace openreg::sanitizer

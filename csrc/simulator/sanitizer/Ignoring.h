/// Rules that let a program get past findings in code that is not its own.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "simulator/sanitizer/Report.h"

namespace openreg::sanitizer {

/// Written `KIND` or `KIND:WHERE`. docs/finding-bugs.md explains both.
struct IgnoreRule {
  std::string kind; ///< `*` for any.
  std::string where; ///< A shell pattern for a kernel, an operator, a file or a folder.

  std::string text() const;
  bool matches(const Finding& finding) const;
};

/// Commas, semicolons or line ends separate them. Throws `ValueError` for an unknown kind.
std::vector<IgnoreRule> parseIgnoreRules(std::string_view text);

} // namespace openreg::sanitizer

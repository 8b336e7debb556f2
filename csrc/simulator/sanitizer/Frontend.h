/// What the checks need from the language that the program is written in. The bindings fill it in
/// before any check runs.
#pragma once

#include <c10/macros/Export.h>

#include <string>

#include "simulator/sanitizer/Report.h"

namespace openreg::sanitizer {

/// Each function may take the interpreter's lock, so call it with no other lock held.
struct Frontend {
  /// Throws the exception for `finding`.
  void (*raise)(const Finding& finding);
};

C10_EXPORT inline Frontend frontend{};

} // namespace openreg::sanitizer

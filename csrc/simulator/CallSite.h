/// The line of the user's program that is being run, for reports.
///
/// Each of these takes the interpreter's lock, so call it with no other lock held.
#pragma once

#include <cstdint>
#include <string>

namespace openreg {

/// Which frames to pass over, from the innermost outwards.
enum class Skip : std::uint8_t {
  Frameworks, ///< Those of torch, NumPy, Triton and openreg.
  Libraries, ///< Also those of the standard library and of every installed package.
};

/// As `file:line`, or else a few words on why there is none. The text is never freed.
const std::string& callSite(Skip skip = Skip::Frameworks);

/// The bindings supply the answer. Without them, as in a C++ program, no line is known.
void setCallSiteFinder(const std::string& (*find)(Skip));

} // namespace openreg

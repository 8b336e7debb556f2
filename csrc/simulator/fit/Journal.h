/// What a verdict cannot do without, written as it happens, since a process may be killed before
/// it can report. `tools/openreg_tools/fit/findings.py` reads it. Each line is one of:
///
///     peak DEVICE ALLOCATED RESERVED    a device's reserved bytes have reached a new peak
///     raised                            the program was given an `OutOfMemoryError`
///     unbounded OPERATOR                a size had no known bound
#pragma once

#include <c10/util/StringUtil.h>

namespace openreg::fit {

/// Each process appends to `PID.journal` in `folder`. Call it before the devices start.
void openJournal(std::string folder);

void appendToJournal(const std::string& line);

template <typename... Parts>
void writeToJournal(const Parts&... parts) {
  appendToJournal(c10::str(parts..., '\n'));
}

} // namespace openreg::fit

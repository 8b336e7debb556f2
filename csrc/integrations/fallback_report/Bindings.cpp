// What `openreg/_integrations/fallback_report/__init__.py` needs from C++.
#include "python/Bindings.h"
#include "aten/fallback/Fallback.h"

namespace openreg {
namespace {

const bool fallbackReportIsBound =
    addSubmodule("fallback_report", [](py::module_& m) { def(m, "start", measureFallbacks); });

} // namespace
} // namespace openreg

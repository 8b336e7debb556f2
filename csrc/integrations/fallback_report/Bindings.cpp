// What `openreg/_integrations/fallback_report/__init__.py` needs from C++.
#include <pybind11/stl.h>

#include "aten/fallback/Fallback.h"
#include "python/Bindings.h"

namespace openreg {
namespace {

void bindFallbackReport(py::module_& m) {
  def(m, "start", measureFallbacks);
  def(m, "costs", fallbackCosts);
}

const bool fallbackReportIsBound = addSubmodule("fallback_report", bindFallbackReport);

} // namespace
} // namespace openreg

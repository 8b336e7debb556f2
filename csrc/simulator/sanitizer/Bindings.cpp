// Binds the sanitizer and its kin, and gives them their view of Python.
#include <pybind11/stl.h>

#include "python/Bindings.h"
#include "simulator/sanitizer/Frontend.h"
#include "simulator/sanitizer/MemoryChecks.h"
#include "simulator/sanitizer/Sanitizer.h"

namespace openreg {
namespace {

using sanitizer::Finding;

py::object toException(const Finding& finding) {
  return py::module_::import("openreg._simulator.sanitizer.sanitizer")
      .attr("HazardError")(finding.message, finding.kind);
}

void raise(const Finding& finding) {
  const py::gil_scoped_acquire gil;
  const py::object error = toException(finding);
  PyErr_SetObject(py::type::of(error).ptr(), error.ptr());
  throw py::error_already_set();
}

void bindChecks(py::module_& m) {
  sanitizer::frontend = {.raise = raise};
  m.def("start_sanitizer", sanitizer::start);
  m.def("stop_sanitizer", [] {
    const std::optional<Finding> finding = sanitizer::stop();
    return finding ? toException(*finding) : py::none();
  });
  m.def("take_findings", [] {
    py::list errors;
    for (const Finding& finding : sanitizer::takeFindings()) {
      errors.append(toException(finding));
    }
    return errors;
  });
  m.def("inject_oom", sanitizer::injectOom);
  m.def("cancel_oom", sanitizer::cancelOom);
  m.def("start_tracking", sanitizer::startTracking);
  m.def("stop_tracking", sanitizer::stopTracking);
}

const bool checksAreBound = addSubmodule("sanitizer", bindChecks);

} // namespace
} // namespace openreg

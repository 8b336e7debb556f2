// Binds the sanitizer and its kin, and gives them their view of Python.
#include <pybind11/stl.h>

#include "python/Bindings.h"
#include "simulator/CallSite.h"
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

py::list toExceptions(const std::vector<Finding>& findings) {
  py::list errors;
  for (const Finding& finding : findings) {
    errors.append(toException(finding));
  }
  return errors;
}

void raise(const Finding& finding) {
  const py::gil_scoped_acquire gil;
  const py::object error = toException(finding);
  PyErr_SetObject(py::type::of(error).ptr(), error.ptr());
  throw py::error_already_set();
}

void bindChecks(py::module_& m) {
  sanitizer::frontend = {.raise = raise};
  m.def("start_sanitizer", torch::wrap_pybind_function(sanitizer::start));
  m.def("stop_sanitizer", [](int64_t id) {
    const sanitizer::Scope scope = sanitizer::stop(id);
    return py::make_tuple(toExceptions(scope.findings), scope.ignored);
  });
  def(m, "report", [](std::string kind, const std::string& text, std::string op) {
    const std::string site = callSite();
    sanitizer::report({std::move(kind), text + "\n  call:    " + site, std::move(op), {site}});
  });
  m.def("take_findings", [] { return toExceptions(sanitizer::takeFindings()); });
  m.def("take_ignored", sanitizer::takeIgnored);
  m.def("set_tracing", sanitizer::setTracing);
  m.def("inject_oom", sanitizer::injectOom);
  m.def("cancel_oom", sanitizer::cancelOom);
  m.def("start_tracking", sanitizer::startTracking);
  m.def("stop_tracking", sanitizer::stopTracking);
}

const bool checksAreBound = addSubmodule("sanitizer", bindChecks);

} // namespace
} // namespace openreg

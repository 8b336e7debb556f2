// What `openreg/_simulator/fit/` needs from C++.
#include <c10/core/AllocatorConfig.h>
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "python/Bindings.h"
#include "simulator/fit/DryRun.h"
#include "simulator/fit/Ledger.h"
#include "simulator/sanitizer/Frontend.h"

namespace openreg::fit {
namespace {

void bindFit(py::module_& m) {
  py::native_enum<Use>(m, "Use", "enum.Enum")
      .value("parameters", Use::Parameter)
      .value("gradients", Use::Gradient)
      .value("optimizer_state", Use::OptimizerState)
      .value("activations", Use::Activation)
      .value("temporaries", Use::Temporary)
      .finalize();
  py::native_enum<Doubt>(m, "Doubt", "enum.Enum")
      .value("read", Doubt::Value)
      .value("shape", Doubt::Shape)
      .value("computed", Doubt::Computed)
      .finalize();
  py::class_<Account>(m, "Account")
      .def_readonly("allocated", &Account::allocated)
      .def_readonly("reserved", &Account::reserved)
      .def_readonly("at_peak", &Account::atPeak)
      .def_readonly("ran_out", &Account::ranOut);
  m.def("start", [](size_t room) {
    openLedger(room);
    startDryRun();
  });
  m.def("label", label);
  m.def("set_in_step", setInOptimizerStep);
  m.def("accounts", accounts);
  m.def("doubts", doubts);
  m.def("has_downloaded", hasDownloaded);
  m.def("user_line", [] { return sanitizer::frontend.callSite(); });
  m.def(
      "expands_segments",
      c10::CachingAllocator::AcceleratorAllocatorConfig::use_expandable_segments);
}

const bool fitIsBound = addSubmodule("fit", bindFit);

} // namespace
} // namespace openreg::fit

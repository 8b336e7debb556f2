// What `openreg/_simulator/fit/` needs from C++.
#include <pybind11/functional.h>
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "python/Bindings.h"
#include "simulator/fit/DryRun.h"
#include "simulator/fit/Guesses.h"
#include "simulator/fit/HostWeights.h"
#include "simulator/fit/Journal.h"
#include "simulator/fit/Shapes.h"
#include "simulator/fit/Shortages.h"
#include "simulator/fit/Usage.h"
#include "simulator/fit/Values.h"

namespace openreg::fit {
namespace {

bool isBlankStorage(const c10::Storage& storage) {
  if (storage.nbytes() <= kSmallBytes) {
    return false;
  }
  if (storage.device().is_privateuseone()) {
    return contentsOf(storage.data(), storage.nbytes()) == Contents::Blank;
  }
  return storage.device().is_cpu() && isAllZeros(storage.data(), storage.nbytes());
}

void bindFitUsage(py::module_& m) {
  py::native_enum<Use>(m, "Use", "enum.Enum")
      .value("parameters", Use::Parameter)
      .value("gradients", Use::Gradient)
      .value("optimizer_state", Use::OptimizerState)
      .value("activations", Use::Activation)
      .value("temporaries", Use::Temporary)
      .finalize();
  py::class_<Peak>(m, "Peak")
      .def_readonly("allocated", &Peak::allocated)
      .def_readonly("reserved", &Peak::reserved)
      .def_readonly("holders", &Peak::holders);
  m.def("label", label);
  m.def("set_in_step", setInOptimizerStep);
  m.def("peaks", peaks);
  m.def("sum_of_peaks", sumOfPeaks);
  m.def("has_this_thread_allocated", hasThisThreadAllocated);

  py::class_<Shortage>(m, "Shortage")
      .def_readonly("line", &Shortage::line)
      .def_readonly("size", &Shortage::size);
  py::class_<Shortages>(m, "Shortages")
      .def_readonly("raised", &Shortages::raised)
      .def_readonly("has_allocated_since", &Shortages::hasAllocatedSince)
      .def_readonly("first_overdrawn", &Shortages::firstOverdrawn);
  m.def("shortages", shortages);
  m.def("on_repeated_shortage", onRepeatedShortage);
  m.def("expandable_slack", expandableSlack);
}

void bindFitValues(py::module_& m) {
  py::native_enum<Guess::Kind>(m, "GuessKind", "enum.Enum")
      .value("read", Guess::Kind::Read)
      .value("shape", Guess::Kind::BoundedSize)
      .value("unbounded", Guess::Kind::UnboundedSize)
      .value("computed", Guess::Kind::Computed)
      .finalize();
  py::class_<Guess>(m, "Guess")
      .def_readonly("line", &Guess::line)
      .def_readonly("operator", &Guess::op)
      .def_readonly("kind", &Guess::kind)
      .def_readonly("count", &Guess::count)
      .def_readonly("latest", &Guess::latest);
  m.def("guesses", guesses);
  m.def("choose_dynamic_size", chooseDynamicSize);
  m.def("is_blank", isBlankStorage);
  m.def("make_blank", [](const c10::Storage& storage) {
    if (storage.device().is_cpu()) {
      zeroWithoutMemory(storage.mutable_data(), storage.nbytes());
    } else if (storage.device().is_privateuseone()) {
      setContents(storage.data(), Contents::Blank);
    }
  });
}

void bindFit(py::module_& m) {
  m.def("start", [](std::string folder, size_t contextSize, std::optional<int64_t> raises) {
    openJournal(std::move(folder));
    limitDevices(contextSize, raises);
    trackUsage();
    startDryRun();
  });
  m.def("skip_large_kernels", startDryRun);
  bindFitUsage(m);
  bindFitValues(m);
}

const bool fitIsBound = addSubmodule("fit", bindFit);

} // namespace
} // namespace openreg::fit

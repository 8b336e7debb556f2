// What `openreg/_simulator/fit/` needs from C++.
#include <pybind11/functional.h>
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "python/Bindings.h"
#include "simulator/fit/DryRun.h"
#include "simulator/fit/Flow.h"
#include "simulator/fit/Guesses.h"
#include "simulator/fit/HostWeights.h"
#include "simulator/fit/Journal.h"
#include "simulator/fit/Replay.h"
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

std::vector<size_t> replayTuples(
    const std::vector<std::tuple<double, double, size_t, c10::StreamId>>& tuples,
    const std::vector<size_t>& limits) {
  std::vector<Lifetime> lifetimes;
  lifetimes.reserve(tuples.size());
  for (const auto& [start, end, size, stream] : tuples) {
    lifetimes.push_back({start, end, size, stream});
  }
  return replay(lifetimes, limits);
}

void bindFitUsage(py::module_& m) {
  py::native_enum<Use>(m, "Use", "enum.Enum")
      .value("parameters", Use::Parameter)
      .value("gradients", Use::Gradient)
      .value("optimizer_state", Use::OptimizerState)
      .value("activations", Use::Activation)
      .value("temporaries", Use::Temporary)
      .finalize();
  py::class_<Allocation>(m, "Allocation")
      .def_readonly("start", &Allocation::start)
      .def_readonly("end", &Allocation::end)
      .def_readonly("size", &Allocation::size)
      .def_readonly("requested", &Allocation::requested)
      .def_readonly("stream", &Allocation::stream)
      .def_property_readonly("line", [](const Allocation& each) { return *each.line; })
      .def_readonly("module", &Allocation::module)
      .def_readonly("use", &Allocation::use)
      .def_readonly("follows_weights", &Allocation::followsWeights)
      .def_readonly("source", &Allocation::source);
  py::class_<DeviceHistory>(m, "DeviceHistory")
      .def_readonly("peak_allocated", &DeviceHistory::peakAllocated)
      .def_readonly("peak_reserved", &DeviceHistory::peakReserved)
      .def_readonly("peak_time", &DeviceHistory::peakTime)
      .def_readonly("allocations", &DeviceHistory::allocations);
  m.def("label", label);
  m.def("set_in_step", setInOptimizerStep);
  m.def("set_module", setModule);
  m.def("now", now);
  m.def("start_of", startOf);
  m.def("take_recent_peak", takeRecentPeak);
  m.def("forget", forget);
  m.def("history_length", historyLength);
  m.def("histories", histories);
  m.def("kernel_kinds", kernelKinds);
  m.def("replay", replayTuples);
  m.def("sum_of_peaks", sumOfPeaks);
  m.def("has_this_thread_allocated", hasThisThreadAllocated);

  py::class_<Shortage>(m, "Shortage")
      .def_readonly("line", &Shortage::line)
      .def_readonly("size", &Shortage::size)
      .def_readonly("module", &Shortage::module);
  py::class_<Shortages>(m, "Shortages")
      .def_readonly("raised", &Shortages::raised)
      .def_readonly("has_allocated_since", &Shortages::hasAllocatedSince)
      .def_readonly("first_overdrawn", &Shortages::firstOverdrawn);
  m.def("shortages", shortages);
  m.def("own_limit", ownLimit);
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

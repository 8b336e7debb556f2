#pragma once

#include <torch/csrc/utils/pybind.h>

#include "simulator/machine/Launch.h"
#include "simulator/machine/Watchdog.h"

namespace openreg::machine {

/// `launchProgram`, for a caller that holds the GIL.
inline void launchFromPython(
    const std::shared_ptr<Executable>& executable,
    const Coordinates& grid,
    int64_t residentPrograms,
    c10::Stream stream,
    const std::vector<Argument>& arguments) {
  try {
    const py::gil_scoped_release unlocked;
    launchProgram(executable, grid, residentPrograms, Stream(stream), arguments);
  } catch (const Interrupted&) {
    if (PyErr_CheckSignals() != 0) { // What the signal's handler raises takes its place.
      throw py::error_already_set();
    }
    throw;
  }
}

} // namespace openreg::machine

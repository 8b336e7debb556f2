// Lets the message for a device pointer that the host has read end with Python's stack.
#include "python/Bindings.h"

#include <unistd.h>

#include "simulator/window/Faults.h"

namespace openreg {
namespace {

/// `faulthandler.dump_traceback`, found early: a fault may be handled on a small stack.
PyObject* dumpTraceback = nullptr;

void printStack() {
  if (Py_IsInitialized() != 0) {
    const py::gil_scoped_acquire gil;
    // By descriptor, since `sys.stderr` may have been replaced.
    Py_XDECREF(PyObject_CallFunction(dumpTraceback, "i", STDERR_FILENO));
  }
}

const bool windowIsBound = addSubmodule("window", [](py::module_& /*m*/) {
  dumpTraceback =
      py::object(py::module_::import("faulthandler").attr("dump_traceback")).release().ptr();
  printProgramStack = printStack;
});

} // namespace
} // namespace openreg

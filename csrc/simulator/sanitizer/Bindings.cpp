// Binds the sanitizer and its kin, and gives them their view of Python.
#include <pybind11/stl.h>

#include <string_view>

#include "python/Bindings.h"
#include "runtime/Launch.h"
#include "simulator/sanitizer/Frontend.h"
#include "simulator/sanitizer/MemoryChecks.h"
#include "simulator/sanitizer/Sanitizer.h"

namespace openreg {
namespace {

using sanitizer::Finding;

/// The paths of torch, NumPy, openreg and the like, whose lines are never the user's. Guarded by
/// the GIL.
std::vector<std::string>& libraryFolders() {
  static auto& folders = *new std::vector<std::string>();
  return folders;
}

bool canEnterPython() {
  return Py_IsInitialized() != 0 && PyGILState_GetThisThreadState() != nullptr;
}

/// The innermost line outside the libraries, or nothing.
std::string userLine() {
  const auto steal = [](auto* object) {
    return py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(object));
  };
  const auto asFrame = [](const py::object& frame) {
    return reinterpret_cast<PyFrameObject*>(frame.ptr());
  };
  for (py::object frame = steal(PyThreadState_GetFrame(PyThreadState_Get())); frame;
       frame = steal(PyFrame_GetBack(asFrame(frame)))) {
    const py::object code = steal(PyFrame_GetCode(asFrame(frame)));
    const char* name = PyUnicode_AsUTF8(reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename);
    if (name == nullptr) {
      PyErr_Clear();
      name = "(a file whose name is not UTF-8)";
    }
    const std::string_view file = name;
    if (std::ranges::none_of(libraryFolders(), [&](const std::string& folder) {
          return file.starts_with(folder);
        })) {
      return std::string(file) + ":" + std::to_string(PyFrame_GetLineNumber(asFrame(frame)));
    }
  }
  return {};
}

/// Autograd's threads have no Python stack. They are given the last line seen on any other, which
/// is the call of `backward` whenever that makes its own gradient.
std::string callSite() {
  if (!canEnterPython()) {
    return "a thread without Python";
  }
  const py::gil_scoped_acquire gil;
  static auto& lastLine = *new std::string("an unknown line");
  // Frames are objects. Making one must not start a collection in the middle of a fault.
  const bool collects = PyGC_Disable() != 0;
  const std::string line = userLine();
  if (collects) {
    PyGC_Enable();
  }
  if (isAutogradThread()) {
    return line.empty() ? lastLine + " or later, in backward" : line;
  }
  if (line.empty()) {
    return "an unknown line";
  }
  return lastLine = line;
}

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
  sanitizer::frontend = {.callSite = callSite, .raise = raise};
  const py::object modules = py::module_::import("sys").attr("modules");
  for (const char* package : {"torch", "numpy", "openreg"}) {
    if (modules.contains(package)) { // torch has imported NumPy, if it is installed.
      const py::list path = modules[package].attr("__path__");
      libraryFolders().push_back(path[0].cast<std::string>() + "/");
    }
  }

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
  m.def("add_library", [](std::string path) { libraryFolders().push_back(std::move(path)); });
  m.def("inject_oom", sanitizer::injectOom);
  m.def("cancel_oom", sanitizer::cancelOom);
  m.def("start_tracking", sanitizer::startTracking);
  m.def("stop_tracking", sanitizer::stopTracking);
}

const bool checksAreBound = addSubmodule("sanitizer", bindChecks);

} // namespace
} // namespace openreg

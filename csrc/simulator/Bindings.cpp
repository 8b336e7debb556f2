// Finds the user's line among Python's frames. See CallSite.h.
#include <pybind11/stl.h>

#include <algorithm>
#include <string_view>

#include "python/Bindings.h"
#include "runtime/Launch.h"
#include "simulator/CallSite.h"

namespace openreg {
namespace {

/// Guarded by the GIL.
struct SkippedFolders {
  std::vector<std::string> frameworks;
  std::vector<std::string> libraries;

  bool contain(std::string_view file, Skip skip) const {
    const auto holdsFile = [&](const std::string& folder) { return file.starts_with(folder); };
    return std::ranges::any_of(frameworks, holdsFile) ||
        (skip == Skip::Libraries && std::ranges::any_of(libraries, holdsFile));
  }
};

SkippedFolders& skippedFolders() {
  static auto& folders = *new SkippedFolders();
  return folders;
}

/// The innermost line that is not skipped, or nothing.
std::string innermostLine(Skip skip) {
  const auto steal = [](auto* object) {
    return py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(object));
  };
  const auto asFrame = [](const py::object& frame) {
    return reinterpret_cast<PyFrameObject*>(frame.ptr());
  };
  for (py::object frame = steal(PyThreadState_GetFrame(PyThreadState_Get())); frame;
       frame = steal(PyFrame_GetBack(asFrame(frame)))) {
    const py::object code = steal(PyFrame_GetCode(asFrame(frame)));
    const char* file = PyUnicode_AsUTF8(reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename);
    if (file == nullptr) {
      PyErr_Clear();
      file = "(a file whose name is not UTF-8)";
    }
    if (!skippedFolders().contain(file, skip)) {
      return std::string(file) + ":" + std::to_string(PyFrame_GetLineNumber(asFrame(frame)));
    }
  }
  return {};
}

/// Autograd's threads have no Python stack. They are given the last line seen on any other, which
/// is the call of `backward` whenever that makes its own gradient.
std::string findCallSite(Skip skip) {
  if (Py_IsInitialized() == 0 || PyGILState_GetThisThreadState() == nullptr) {
    return "a thread without Python";
  }
  const py::gil_scoped_acquire gil;
  static auto& lastLine = *new std::string("an unknown line");
  // Frames are objects. Making one must not start a collection in the middle of a fault.
  const bool collects = PyGC_Disable() != 0;
  std::string line = innermostLine(skip);
  if (collects) {
    PyGC_Enable();
  }
  if (isAutogradThread()) {
    return line.empty() ? lastLine + " or later, in backward" : line;
  }
  if (line.empty()) {
    return "an unknown line";
  }
  lastLine = line;
  return line;
}

void bindSimulator(py::module_& m) {
  const py::object modules = py::module_::import("sys").attr("modules");
  for (const char* package : {"torch", "numpy", "openreg"}) {
    if (modules.contains(package)) { // torch has imported NumPy, if it is installed.
      const py::list path = modules[package].attr("__path__");
      skippedFolders().frameworks.push_back(path[0].cast<std::string>() + "/");
    }
  }
  const py::object pathOf = py::module_::import("sysconfig").attr("get_path");
  for (const char* name : {"stdlib", "purelib"}) {
    skippedFolders().libraries.push_back(pathOf(name).cast<std::string>() + "/");
  }
  setCallSiteFinder(findCallSite);

  m.def("call_site", [] { return callSite(); });
  m.def("add_framework", [](std::string folder) {
    skippedFolders().frameworks.push_back(std::move(folder));
  });
}

const bool simulatorIsBound = addSubmodule("simulator", bindSimulator);

} // namespace
} // namespace openreg

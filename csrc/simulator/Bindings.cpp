// Finds the user's line among Python's frames. See CallSite.h.
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <unordered_set>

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

/// One lasting copy of each text. Needs the GIL.
const std::string& intern(std::string text) {
  static auto& texts = *new std::unordered_set<std::string>();
  return *texts.insert(std::move(text)).first;
}

/// `file:line`. Python finds a line by reading its function's table from the start, so the latest
/// answers are kept. Needs the GIL.
const std::string& lineOf(PyFrameObject* frame, const PyCodeObject& code, const char* file) {
  // It holds the name and the table, and not the code, whose release might run callbacks.
  struct Answer {
    py::object file;
    py::object table;
    int firstLine = 0;
    int instruction = 0;
    const std::string* line = nullptr;
  };
  static auto& answers = *new std::array<Answer, 1021>();
#if PY_VERSION_HEX >= 0x030B0000
  const int instruction = PyFrame_GetLasti(frame);
#else
  const int instruction = frame->f_lasti;
#endif
  const size_t hash = std::hash<PyObject*>()(code.co_linetable) + instruction;
  Answer& answer = answers[hash % answers.size()];
  const bool isKnown = answer.file.ptr() == code.co_filename &&
      answer.table.ptr() == code.co_linetable && answer.firstLine == code.co_firstlineno &&
      answer.instruction == instruction;
  if (!isKnown) {
    answer = {
        py::reinterpret_borrow<py::object>(code.co_filename),
        py::reinterpret_borrow<py::object>(code.co_linetable), code.co_firstlineno, instruction,
        &intern(std::string(file) + ":" + std::to_string(PyFrame_GetLineNumber(frame)))};
  }
  return *answer.line;
}

/// The innermost line that is not skipped, or null.
const std::string* innermostLine(Skip skip) {
  const auto steal = [](auto* object) {
    return py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(object));
  };
  const auto asFrame = [](const py::object& frame) {
    return reinterpret_cast<PyFrameObject*>(frame.ptr());
  };
  for (py::object frame = steal(PyThreadState_GetFrame(PyThreadState_Get())); frame;
       frame = steal(PyFrame_GetBack(asFrame(frame)))) {
    const py::object owner = steal(PyFrame_GetCode(asFrame(frame)));
    const auto& code = *reinterpret_cast<PyCodeObject*>(owner.ptr());
    const char* file = PyUnicode_AsUTF8(code.co_filename);
    if (file == nullptr) {
      PyErr_Clear();
      file = "(a file whose name is not UTF-8)";
    }
    if (!skippedFolders().contain(file, skip)) {
      return &lineOf(asFrame(frame), code, file);
    }
  }
  return nullptr;
}

/// Autograd's threads have no Python stack. They are given the last line seen on any other, which
/// is the call of `backward` whenever that makes its own gradient.
const std::string& findCallSite(Skip skip) {
  static const auto& withoutPython = *new std::string("a thread without Python");
  static const auto& unknown = *new std::string("an unknown line");
  if (Py_IsInitialized() == 0 || PyGILState_GetThisThreadState() == nullptr) {
    return withoutPython;
  }
  const py::gil_scoped_acquire gil;
  static const std::string* lastLine = &unknown;
  // Frames are objects. Making one must not start a collection in the middle of a fault.
  const bool collects = PyGC_Disable() != 0;
  const std::string* const line = innermostLine(skip);
  if (collects) {
    PyGC_Enable();
  }
  if (isAutogradThread()) {
    return line != nullptr ? *line : intern(*lastLine + " or later, in backward");
  }
  if (line == nullptr) {
    return unknown;
  }
  lastLine = line;
  return *line;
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

// Kernels, and a fallback, written in Python.
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include "aten/fallback/Fallback.h"
#include "python/Bindings.h"
#include "runtime/QuietWarnings.h"
#include "simulator/library/PythonCall.h"

namespace openreg {
namespace {

class PythonKernel final : public c10::OperatorKernel {
 public:
  explicit PythonKernel(py::object function) : function_(function.release().ptr()) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/, c10::Stack* stack) {
    // The function may remove itself, which destroys this object.
    const py::handle function = function_;
    runOnHost(op, *stack, [function](const HostCall& call) {
      const py::gil_scoped_acquire gil;
      callPython(call, function);
    });
  }

 private:
  /// Never released, since another thread may be about to call it when it is removed.
  PyObject* function_;
};

/// A kernel is the device's for as long as this lives. The one that it hid then comes back.
class KernelRegistration {
 public:
  KernelRegistration(const std::string& name, py::object function)
      : library_(
            torch::Library::IMPL,
            name.substr(0, name.find("::")),
            c10::DispatchKey::PrivateUse1,
            __FILE__,
            __LINE__) {
    QuietWarnings quiet; // Replacing a kernel is the purpose here.
    library_.impl(
        name.c_str(),
        torch::CppFunction::makeFromBoxedFunctor(
            std::make_unique<PythonKernel>(std::move(function))));
  }

  void remove() {
    library_.reset();
  }

 private:
  torch::Library library_;
};

/// Given an operator's name and overload, returns the function to call. Guarded by the GIL.
py::object& fallbackFinder() {
  static auto& finder = *new py::object(py::none());
  return finder;
}

/// Returns false if the call is left to the CPU's kernel.
bool callPythonFallback(const HostCall& call) {
  // A fallback that uses the device itself must not be asked to serve those calls too.
  thread_local bool isInside = false;
  if (isInside) {
    return false;
  }
  const py::gil_scoped_acquire gil;
  const py::object finder = fallbackFinder();
  if (finder.is_none()) {
    return false;
  }
  isInside = true;
  const auto leave = c10::make_scope_exit([] { isInside = false; });
  const c10::OperatorName& name = call.op.operator_name();
  callPython(call, finder(name.name, name.overload_name));
  return true;
}

struct PythonFallback final : FallbackHandler {
  PythonFallback() : FallbackHandler(Tier::User) {}

  FallbackStep stepFor(const c10::OperatorHandle& /*op*/) override {
    return [](const HostCall& call, Next next) {
      if (!callPythonFallback(call)) {
        next();
      }
    };
  }
};

void bindKernels(py::module_& m) {
  py::class_<KernelRegistration>(m, "KernelRegistration")
      .def(py::init<const std::string&, py::object>())
      .def("remove", &KernelRegistration::remove);
  m.def("set_fallback", [](py::object finder) {
    static auto& handler = *new PythonFallback();
    if (finder.is_none()) {
      fallbackHandlers.detach(handler);
    } else {
      fallbackHandlers.attach(handler);
    }
    fallbackFinder() = std::move(finder);
  });
}

const bool kernelsAreBound = addSubmodule("kernels", bindKernels);

} // namespace
} // namespace openreg

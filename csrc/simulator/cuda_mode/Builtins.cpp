#include "simulator/cuda_mode/Builtins.h"

#include <torch/csrc/Device.h>

#include <unordered_map>
#include <utility>

namespace openreg::cuda_mode {
namespace {

namespace py = pybind11;

struct Rewrite {
  py::object function = py::none();
  newfunc originalNew = nullptr; ///< Of a class.
};

/// Entries stay, because a subclass made in the mode inherits `construct` for good.
auto& rewrites() {
  static auto& table = *new std::unordered_map<const void*, Rewrite>();
  return table;
}

/// `call(args, kwargs)` after `rewrite`. Returns null with a Python error set, as CPython expects.
template <typename Call>
PyObject* callRewritten(py::handle rewrite, py::handle args, py::handle kwargs, const Call& call) {
  if (rewrite.is_none()) {
    return call(args.ptr(), kwargs.ptr());
  }
  try {
    const py::tuple pair = rewrite(args, kwargs ? kwargs : py::dict());
    return call(py::tuple(pair[0]).ptr(), py::dict(pair[1]).ptr());
  } catch (py::error_already_set& error) {
    error.restore();
    return nullptr;
  }
}

PyObject* construct(PyTypeObject* type, PyObject* args, PyObject* kwargs) {
  const PyTypeObject* base = type;
  while (!rewrites().contains(base)) {
    base = base->tp_base;
  }
  const Rewrite& rewrite = rewrites().at(base);
  return callRewritten(rewrite.function, args, kwargs, [&](PyObject* args, PyObject* kwargs) {
    return rewrite.originalNew(type, args, kwargs);
  });
}

/// A `METH_VARARGS` builtin leaves its `vectorcall` null. Python prefers it to `tp_call` if set.
PyObject* vectorcall(PyObject* builtin, PyObject* const* values, size_t flags, PyObject* names) {
  const Py_ssize_t count = PyVectorcall_NARGS(flags);
  const py::tuple args(count);
  for (Py_ssize_t index = 0; index < count; ++index) {
    args[index] = py::handle(values[index]);
  }
  const py::dict kwargs;
  const Py_ssize_t keywordCount = names != nullptr ? PyTuple_Size(names) : 0;
  for (Py_ssize_t index = 0; index < keywordCount; ++index) {
    kwargs[py::handle(PyTuple_GetItem(names, index))] = py::handle(values[count + index]);
  }
  const py::handle rewrite = rewrites().at(builtin).function;
  return callRewritten(rewrite, args, kwargs, [&](PyObject* args, PyObject* kwargs) {
    return Py_TYPE(builtin)->tp_call(builtin, args, kwargs);
  });
}

thread_local bool reportsTruth = false;

PyObject* getAsCuda(PyObject* self, void* closure) {
  const auto* original = static_cast<const PyGetSetDef*>(closure);
  auto value = py::reinterpret_steal<py::object>(original->get(self, original->closure));
  if (!reportsTruth && value && THPDevice_Check(value.ptr())) {
    const c10::Device device = reinterpret_cast<THPDevice*>(value.ptr())->device;
    if (device.is_privateuseone()) {
      return THPDevice_New(c10::Device(c10::kCUDA, device.index()));
    }
  }
  return value.release().ptr();
}

} // namespace

void rewriteArguments(py::handle target, py::handle rewrite) {
  PyObject* const object = target.ptr();
  const bool isBuiltin =
      PyCFunction_Check(object) && (PyCFunction_GetFlags(object) & METH_VARARGS) != 0;
  if (!isBuiltin && !PyType_Check(object)) {
    throw py::type_error("Cannot rewrite the arguments of " + std::string(py::repr(target)));
  }
  Rewrite& entry = rewrites()[object];
  entry.function = py::reinterpret_borrow<py::object>(rewrite);
  if (isBuiltin) {
    reinterpret_cast<PyCFunctionObject*>(object)->vectorcall =
        rewrite.is_none() ? nullptr : vectorcall;
    return;
  }
  auto* const type = reinterpret_cast<PyTypeObject*>(object);
  if (entry.originalNew == nullptr) {
    entry.originalNew = type->tp_new;
  }
  type->tp_new = rewrite.is_none() ? entry.originalNew : construct;
}

void reportCuda(py::handle descriptor, bool enabled) {
  if (!Py_IS_TYPE(descriptor.ptr(), &PyGetSetDescr_Type)) {
    throw py::type_error(std::string(py::repr(descriptor)) + " is not a builtin attribute");
  }
  static auto& replacements = *new std::unordered_map<PyObject*, PyGetSetDef>();
  PyGetSetDef*& current = reinterpret_cast<PyGetSetDescrObject*>(descriptor.ptr())->d_getset;
  const PyGetSetDef wrapper{current->name, getAsCuda, nullptr, current->doc, current};
  PyGetSetDef& replacement = replacements.try_emplace(descriptor.ptr(), wrapper).first->second;
  current = enabled ? &replacement : static_cast<PyGetSetDef*>(replacement.closure);
}

bool exchangeReportsTruth(bool truthful) {
  return std::exchange(reportsTruth, truthful);
}

c10::Device reportedDevice(c10::Device device) {
  if (!device.is_cuda() && !device.is_privateuseone()) {
    return device;
  }
  return {reportsTruth ? c10::kPrivateUse1 : c10::kCUDA, device.index()};
}

} // namespace openreg::cuda_mode

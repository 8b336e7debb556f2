// Note [Waking by name]
//
// torch parses "openreg" only once that is the name of its PrivateUse1 device. Naming that device
// makes it the accelerator and takes the slot from every other backend, for good. So a dormant
// openreg registers nothing, and has to learn of the string just before torch would refuse it.
//
// torch has no hook for that, but every route ends in c10's `Device(const std::string&)`, which
// its other libraries call through a pointer that the dynamic linker fills in. This module points
// it here until the backend has loaded.
//
// It is a library of its own, and uses none of torch's headers: it is loaded into every program
// of the environment, also with a release of torch that the backend was not built for.
#include <Python.h>
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace {

using Constructor = void (*)(void* device, const std::string& text);
using Relocation = ElfW(Rela);

constexpr const char* kConstructor =
    "_ZN3c106DeviceC1ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";

/// An entry of a library's global offset table.
struct Slot {
  Constructor* address;
  bool readOnly;
};

Constructor original = nullptr;
PyObject* wake = nullptr; // Kept for good, since a thread may be on its way here after `stop`.

template <typename T>
T* at(uintptr_t address) {
  return reinterpret_cast<T*>(address); // NOLINT(performance-no-int-to-ptr): ELF has integers.
}

/// The value of `tag` in a library's dynamic section, or zero.
uintptr_t dynamicEntry(const ElfW(Dyn) * entry, int64_t tag) {
  while (entry->d_tag != tag && entry->d_tag != DT_NULL) {
    ++entry;
  }
  return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

void findSlots(const dl_phdr_info& library, std::vector<Slot>& slots) {
  const ElfW(Dyn)* dynamic = nullptr;
  uintptr_t readOnlyBegin = 0;
  uintptr_t readOnlyEnd = 0;
  for (const auto& segment : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
    const uintptr_t begin = library.dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_DYNAMIC) {
      dynamic = at<const ElfW(Dyn)>(begin);
    } else if (segment.p_type == PT_GNU_RELRO) {
      readOnlyBegin = begin;
      readOnlyEnd = (begin + segment.p_memsz) / getpagesize() * getpagesize();
    }
  }
  if (dynamic == nullptr) {
    return;
  }
  const auto* symbols = at<const ElfW(Sym)>(dynamicEntry(dynamic, DT_SYMTAB));
  const auto* names = at<const char>(dynamicEntry(dynamic, DT_STRTAB));
  const auto table = [&](int64_t start, int64_t size) {
    return std::span(
        at<const Relocation>(dynamicEntry(dynamic, start)),
        dynamicEntry(dynamic, size) / sizeof(Relocation));
  };
  // A build with -fno-plt has it in the second, after the entries that name no symbol.
  for (const auto relocations :
       {table(DT_JMPREL, DT_PLTRELSZ),
        table(DT_RELA, DT_RELASZ).subspan(dynamicEntry(dynamic, DT_RELACOUNT))}) {
    for (const Relocation& relocation : relocations) {
      const auto& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (symbol.st_shndx == SHN_UNDEF &&
          std::string_view(kConstructor) == names + symbol.st_name) {
        const uintptr_t address = library.dlpi_addr + relocation.r_offset;
        slots.push_back(
            {at<Constructor>(address), address >= readOnlyBegin && address < readOnlyEnd});
      }
    }
  }
}

/// Those of the Python bindings, and of TorchScript's loader and interpreter.
const std::vector<Slot>& torchSlots() {
  static const std::vector<Slot> found = [] {
    std::vector<Slot> slots;
    dl_iterate_phdr(
        [](dl_phdr_info* library, size_t /*size*/, void* result) {
          const std::string_view path = library->dlpi_name;
          if (path.ends_with("/libtorch_python.so") || path.ends_with("/libtorch_cpu.so")) {
            findSlots(*library, *static_cast<std::vector<Slot>*>(result));
          }
          return 0;
        },
        &slots);
    return slots;
  }();
  return found;
}

/// Returns `None`, or null with Python's error set.
PyObject* pointSlotsAt(Constructor constructor) {
  const auto size = static_cast<uintptr_t>(getpagesize());
  for (const Slot& slot : torchSlots()) {
    void* const page = at<void>(reinterpret_cast<uintptr_t>(slot.address) / size * size);
    if (slot.readOnly && mprotect(page, size, PROT_READ | PROT_WRITE) != 0) {
      return PyErr_SetFromErrno(PyExc_OSError);
    }
    std::atomic_ref(*slot.address).store(constructor);
    if (slot.readOnly) {
      mprotect(page, size, PROT_READ);
    }
  }
  Py_RETURN_NONE;
}

/// The text of Python's error, which it clears.
std::string takeError() {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  PyObject* const text = PyObject_Str(value);
  const char* const bytes = text != nullptr ? PyUnicode_AsUTF8(text) : nullptr;
  std::string message = bytes != nullptr && *bytes != '\0' ? bytes : "openreg was not loaded";
  PyErr_Clear();
  for (PyObject* object : {type, value, traceback, text}) {
    Py_XDECREF(object);
  }
  return message;
}

/// torch turns what this throws into a `RuntimeError`, as it does for a name that it does not know.
void wakeAndConstruct(void* device, const std::string& text) {
  if ((text == "openreg" || text.starts_with("openreg:")) && Py_IsInitialized() != 0) {
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject* const result = PyObject_CallNoArgs(wake);
    const std::string failure = result == nullptr ? takeError() : "";
    Py_XDECREF(result);
    PyGILState_Release(state);
    if (!failure.empty()) {
      throw std::runtime_error(failure);
    }
  }
  original(device, text);
}

PyObject* watch(PyObject* /*module*/, PyObject* callback) {
  void* const c10 = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
  original = c10 != nullptr ? reinterpret_cast<Constructor>(dlsym(c10, kConstructor)) : nullptr;
  if (original == nullptr || torchSlots().empty()) {
    PyErr_SetString(
        PyExc_ImportError,
        "It cannot wait for its name in this build of torch. Set OPENREG_AUTOLOAD=1, or import "
        "it.");
    return nullptr;
  }
  wake = Py_NewRef(callback);
  return pointSlotsAt(wakeAndConstruct);
}

PyObject* stop(PyObject* /*module*/, PyObject* /*unused*/) {
  return original != nullptr ? pointSlotsAt(original) : Py_NewRef(Py_None);
}

/// A module's `__getattr__` that gives "openreg" to the first of `pair`, and other names to the
/// second. One in Python would be the frame that torch's warnings, and its filters, then go by.
PyObject* route(PyObject* pair, PyObject* name) {
  const bool isOurs =
      PyUnicode_Check(name) != 0 && PyUnicode_CompareWithASCIIString(name, "openreg") == 0;
  return PyObject_CallOneArg(PyTuple_GetItem(pair, isOurs ? 0 : 1), name);
}

PyObject* makeRouter(PyObject* /*module*/, PyObject* pair) {
  static PyMethodDef method{"__getattr__", route, METH_O};
  return PyCFunction_New(&method, pair);
}

// NOLINTNEXTLINE(modernize-avoid-c-arrays): it is Python's format.
PyMethodDef methods[] = {
    {"watch", watch, METH_O},
    {"stop", stop, METH_NOARGS},
    {"router", makeRouter, METH_VARARGS},
    {}};
PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_device_strings", nullptr, -1, methods};

} // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python derives the name from the module's.
PyMODINIT_FUNC PyInit__device_strings() {
  return PyModule_Create(&definition);
}

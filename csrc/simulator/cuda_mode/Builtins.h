/// Note [Changing torch's builtins in place]
///
/// Some of torch's Python API is written in C and acts on a device without the dispatcher.
/// Assigning a wrapper to its name would not do: `isinstance`, `__torch_function__`, TorchScript
/// and earlier imports all know the original object. So these keep the object, and exchange the C
/// function pointer inside it. Every call needs the GIL.
#pragma once

#include <c10/core/Device.h>
#include <pybind11/pybind11.h>

namespace openreg::cuda_mode {

/// Has calls of `target` pass through `rewrite(args, kwargs)`, which returns the pair to use
/// instead. `None` undoes it. `target` is a class, or a builtin that takes `METH_VARARGS`.
void rewriteArguments(pybind11::handle target, pybind11::handle rewrite);

/// Has a builtin attribute such as `Tensor.device` give `cuda:N` in place of `openreg:N`, or not.
void reportCuda(pybind11::handle descriptor, bool enabled);

/// Whether those attributes give `openreg:N` to the calling thread all the same. Returns the
/// previous value.
bool exchangeReportsTruth(bool truthful);

/// What the calling thread's Python code calls `device`, which may have either name. It needs no
/// GIL.
c10::Device reportedDevice(c10::Device device);

} // namespace openreg::cuda_mode

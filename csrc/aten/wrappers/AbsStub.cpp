// abs, through a DispatchStub.
//
// Some of PyTorch's operators do their device-neutral work in `at::native`, and then call a stub
// that holds one kernel for each type of device. A backend can reuse that work by filling its slot
// in the stub. It must still register the operator (abs.out, in native_ops.yaml), or the call goes
// to the fallback and the slot is never read.
#include <ATen/native/UnaryOps.h>

#include "native/Kernels.h"

namespace at::native {

// LITERALINCLUDE START: stub.
REGISTER_PRIVATEUSE1_DISPATCH(abs_stub, &openreg::native::absStub)
// LITERALINCLUDE END: stub.

} // namespace at::native

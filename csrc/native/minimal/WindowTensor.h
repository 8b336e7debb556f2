/// Lets a native kernel borrow one of the CPU's. See Note [The window].
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace openreg::native {

/// A CPU tensor over the bytes of a device tensor, plain or quantized per tensor. It
/// owns nothing, so a kernel may capture it.
at::Tensor overWindow(const at::Tensor& tensor);
at::Tensor writableOverWindow(const at::Tensor& tensor);

/// The value that a CPU tensor has now, for a kernel that runs later.
at::Tensor snapshotOf(const at::Tensor& host);

/// Hides the launching thread's modes and transforms from a kernel that calls ATen, so that it
/// behaves there as it would on the stream's worker.
struct BareDispatch : c10::impl::ForceDispatchKeyGuard {
  BareDispatch()
      : ForceDispatchKeyGuard(
            c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
            c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView) {}
};

} // namespace openreg::native

/// Rebuilds a tensor of any layout on another device, around memory that the caller supplies.
///
/// Each layout is some metadata around a storage, plain tensors, or both: a sparse tensor holds
/// indices and values, and a quantized one may hold a scale for each channel.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

namespace openreg {

struct Counterparts {
  /// For the storage of a tensor.
  c10::function_ref<c10::Storage(const at::Tensor&)> storage;
  /// For a plain tensor inside another.
  c10::function_ref<at::Tensor(const at::Tensor&)> part;
};

template <typename Impl>
Impl& implOf(const at::Tensor& tensor) {
  return *static_cast<Impl*>(tensor.unsafeGetTensorImpl());
}

/// The keys that say what a tensor is, as opposed to where it is or who is watching it.
constexpr c10::DispatchKeySet kKindKeys{
    c10::DispatchKey::Dense,     c10::DispatchKey::Quantized,    c10::DispatchKey::Sparse,
    c10::DispatchKey::SparseCsr, c10::DispatchKey::NestedTensor, c10::DispatchKey::Conjugate,
    c10::DispatchKey::Negative,  c10::DispatchKey::ZeroTensor};

/// Strided, and neither nested nor quantized.
inline bool isPlain(const at::Tensor& tensor) {
  return tensor.key_set().has(c10::DispatchKey::Dense);
}

/// A tensor like `source` on `backend`: the CPU, the current device or, if plain, meta.
at::Tensor rebuild(const at::Tensor& source, c10::BackendComponent backend, Counterparts to);

/// Makes `target`, which has the same layout and dtype, like `source`.
void reshapeLike(const at::Tensor& target, const at::Tensor& source, Counterparts to);

} // namespace openreg

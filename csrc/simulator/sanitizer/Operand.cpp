#include "simulator/sanitizer/Operand.h"

#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>

#include <algorithm>

#include "aten/fallback/Layouts.h"
#include "runtime/Pointers.h"

namespace openreg::sanitizer {
namespace {

Region regionOf(const at::TensorBase& tensor) {
  const int64_t itemSize = tensor.element_size();
  if (tensor.is_non_overlapping_and_dense()) {
    return {tensor.storage_offset() * itemSize, tensor.numel() * itemSize};
  }
  return {tensor.storage_offset(), tensor.sizes(), tensor.strides(), itemSize};
}

struct Collector {
  Operands& operands;
  bool wantsPinned;

  void add(const at::TensorBase& tensor, bool writes, bool indexed, bool isPart = false) {
    if (!tensor.defined() || !(tensor.is_privateuseone() || (wantsPinned && tensor.is_cpu()))) {
      return;
    }
    if (tensor.is_sparse()) {
      const auto& impl = *static_cast<at::SparseTensorImpl*>(tensor.unsafeGetTensorImpl());
      for (const at::Tensor& part : {impl.indices(), impl.values()}) {
        add(part, writes, indexed, /*isPart=*/true);
      }
    } else if (tensor.key_set().has(c10::DispatchKey::SparseCsr)) {
      const auto& impl = *static_cast<at::SparseCsrTensorImpl*>(tensor.unsafeGetTensorImpl());
      for (const at::Tensor& part :
           {impl.compressed_indices(), impl.plain_indices(), impl.values()}) {
        add(part, writes, indexed, /*isPart=*/true);
      }
    } else if (tensor.numel() > 0 && tensor.storage().data() != nullptr) {
      addStrided(tensor, writes, indexed, isPart);
    }
  }

  void addStrided(const at::TensorBase& tensor, bool writes, bool indexed, bool isPart) {
    auto* base = static_cast<char*>(tensor.storage().data_ptr().get());
    auto size = static_cast<int64_t>(tensor.storage().nbytes());
    const bool plain = isPlain(*at::OptionalTensorRef(tensor));
    Region region = plain ? regionOf(tensor) : Region(0, size);
    if (tensor.is_cpu()) {
      // A storage that has been through NumPy may begin in the middle of its allocation.
      const orPointerAttributes pinned = attributesOf(base);
      if (pinned.type != orMemoryTypeHost) {
        return;
      }
      const int64_t shift = base - static_cast<char*>(pinned.base);
      region = Region(shift + region.begin(), region.end() - region.begin());
      base -= shift;
      size = static_cast<int64_t>(pinned.size);
    }
    const int64_t count = tensor.numel();
    const c10::IntArrayRef shape = tensor.is_nested() ? c10::IntArrayRef(count) : tensor.sizes();
    Operand& operand = operands.emplace_back(
        base, size, std::move(region), shape, tensor.scalar_type(), tensor.device());
    operand.access.writes = writes;
    operand.access.indexed = indexed || !plain;
    operand.tensor = plain && !isPart && !tensor.is_cpu() ? &tensor : nullptr;
  }
};

} // namespace

Operands operandsOf(const Launch& what, OpTraits traits) {
  Operands operands;
  Collector collector{operands, /*wantsPinned=*/what.kind == LaunchKind::Copy};
  const auto isIndexed = [&](const at::TensorBase* tensor) {
    return std::ranges::count(what.partial, tensor) > 0 ||
        (traits.indexed && !what.reads.empty() && tensor->is_same(*what.reads.front()));
  };
  for (const at::TensorBase* tensor : what.reads) {
    const auto isSame = [&](const at::TensorBase* other) { return other->is_same(*tensor); };
    if (traits.use != OpTraits::Use::Overwrites || std::ranges::none_of(what.writes, isSame)) {
      collector.add(*tensor, /*writes=*/false, isIndexed(tensor));
    }
  }
  for (const at::TensorBase* tensor : what.writes) {
    collector.add(*tensor, /*writes=*/true, isIndexed(tensor));
  }
  return operands;
}

} // namespace openreg::sanitizer

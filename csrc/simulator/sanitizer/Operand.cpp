#include "simulator/sanitizer/Operand.h"

#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>

#include <algorithm>

#include "aten/fallback/Layouts.h"
#include "runtime/Pointers.h"

namespace openreg::sanitizer {
namespace {

struct Collector {
  std::vector<Operand> operands;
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
    Region region = plain
        ? Region(tensor.storage_offset(), tensor.sizes(), tensor.strides(), tensor.element_size())
        : Region(0, size);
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
    operands.push_back(
        {base,
         size,
         {.work = nullptr,
          .region = std::move(region),
          .writes = writes,
          .indexed = indexed || !plain,
          .shape =
              tensor.is_nested() ? c10::DimVector{tensor.numel()} : c10::DimVector(tensor.sizes()),
          .dtype = tensor.scalar_type(),
          .device = tensor.device()},
         plain && !isPart && !tensor.is_cpu() ? &tensor : nullptr});
  }
};

} // namespace

std::vector<Operand> operandsOf(const Launch& what, OpTraits traits) {
  Collector collector{.wantsPinned = what.kind == LaunchKind::Copy};
  collector.operands.reserve(what.reads.size() + what.writes.size());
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
  return std::move(collector.operands);
}

} // namespace openreg::sanitizer

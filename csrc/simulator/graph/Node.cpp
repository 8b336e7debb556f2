#include "simulator/graph/Node.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <deque>

#include "runtime/allocator/HostAllocator.h"

namespace openreg::graph {

Node::Node(const Launch& what, std::unique_ptr<Kernel> kernel, bool onHost)
    : op_(what.op),
      kind_(what.kind),
      isInspected_(what.isInspected),
      kernel_(std::move(kernel)),
      onHost_(onHost) {
  const auto has = [](c10::ArrayRef<const at::TensorBase*> list, const at::TensorBase& tensor) {
    return std::ranges::any_of(list, [&](const auto* each) { return each->is_same(tensor); });
  };
  const auto add = [&](const at::TensorBase& tensor, bool read) {
    if (!tensor.defined() || !tensor.has_storage() || tensor.is_nested()) {
      return;
    }
    const c10::Storage& storage = tensor.storage();
    if (tensor.is_cpu()) {
      if (kind_ != LaunchKind::Copy) {
        return;
      }
      pinned_ = storage;
      pinnedData_ = storage.data();
      // Nothing can keep another allocator's memory alive past the replay's return.
      onHost_ |= storage.data_ptr().get_deleter() != hostDeleter();
    }
    operands_.push_back(
        {storage.getWeakStorageImpl(), storage.data_ptr().get(), tensor.dtype(),
         c10::DimVector(tensor.sizes()), c10::DimVector(tensor.strides()), tensor.storage_offset(),
         read, has(what.writes, tensor), has(what.partial, tensor)});
  };
  for (const at::TensorBase* tensor : what.reads) {
    add(*tensor, /*read=*/true);
  }
  for (const at::TensorBase* tensor : what.writes) {
    if (!has(what.reads, *tensor)) {
      add(*tensor, /*read=*/false);
    }
  }
}

void Node::holdHostMemory(const Stream& stream) const {
  if (pinned_) {
    TORCH_CHECK(
        pinned_.data() == pinnedData_,
        "Cannot replay the graph: a pinned tensor that it copies has been resized since its "
        "capture.");
    recordHostUse(pinned_.data_ptr(), stream);
  }
}

void Node::replayAlone(const Stream& stream) const {
  std::deque<at::Tensor> tensors;
  std::vector<const at::TensorBase*> reads;
  std::vector<const at::TensorBase*> writes;
  std::vector<const at::TensorBase*> partial;
  for (const Operand& operand : operands_) {
    c10::Storage storage(operand.storage.lock());
    const bool exists = storage && storage.data_ptr().get() == operand.data;
    if (!exists) {
      storage = {c10::Storage::use_byte_size_t(), 0, c10::DataPtr(nullptr, stream.device())};
    }
    const c10::DispatchKeySet keys(
        storage.device().is_cpu() ? c10::DispatchKey::CPU : c10::DispatchKey::PrivateUse1);
    const at::Tensor& tensor = tensors.emplace_back(
        at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, operand.dtype));
    if (exists) {
      tensor.unsafeGetTensorImpl()->set_sizes_and_strides(
          c10::IntArrayRef(operand.sizes), c10::IntArrayRef(operand.strides), operand.offset);
    }
    for (const auto& [wanted, list] :
         {std::pair(operand.read, &reads),
          {operand.written, &writes},
          {operand.partial, &partial}}) {
      if (wanted) {
        list->push_back(&tensor);
      }
    }
  }
  submit(
      {.what = {op_, reads, writes, kind_, partial, isInspected_},
       .stream = stream,
       .kernel = makeKernel([kernel = kernel_] { kernel->run(); }),
       .onHost = onHost_});
}

} // namespace openreg::graph

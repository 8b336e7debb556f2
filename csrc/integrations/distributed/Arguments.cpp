#include "integrations/distributed/Arguments.h"

#include <ATen/native/Resize.h>

#include "aten/fallback/Layouts.h"
#include "runtime/Error.h"

namespace openreg::distributed {

void checkOnDevice(std::string_view op, const at::Tensor& tensor) {
  TORCH_CHECK_VALUE(
      tensor.is_privateuseone() && isPlain(tensor), "Tensors must be on openreg and dense, but ",
      op, " got a ", tensor.toString());
  TORCH_CHECK_TYPE(
      tensor.scalar_type() != at::kShort && tensor.scalar_type() != at::kUInt16,
      "Input tensor data type is not supported for occl, nor for NCCL: ", tensor.scalar_type());
  // FSDP frees a storage under its tensors.
  at::native::checkInBoundsForStorage(
      tensor.sizes(), tensor.strides(), tensor.storage_offset(), tensor.dtype(), tensor.storage());
}

void checkContiguous(std::string_view op, const at::Tensor& tensor) {
  checkOnDevice(op, tensor);
  TORCH_CHECK_VALUE(
      tensor.is_contiguous(tensor.suggest_memory_format()), "Tensors must be contiguous, but ", op,
      " got ", describe(tensor), " with strides ", tensor.strides());
}

void checkSameDevice(std::string_view op, const at::Tensor& tensor, const at::Tensor& model) {
  TORCH_CHECK(
      tensor.device() == model.device(),
      "Expected all tensors to be on the same device, but found at least two devices, ",
      nameOf(model.device()), " and ", nameOf(tensor.device()), "! (in ", op, ")");
}

void checkLike(std::string_view op, const at::Tensor& tensor, const at::Tensor& model) {
  checkOnDevice(op, tensor);
  checkSameDevice(op, tensor, model);
  TORCH_CHECK_TYPE(
      tensor.dtype() == model.dtype(), op, " needs tensors of one dtype, but got ", describe(model),
      " and ", describe(tensor));
}

void checkList(std::string_view op, const Tensors& list, const at::Tensor& model, int ranks) {
  TORCH_CHECK_VALUE(
      std::ssize(list) == ranks, op, " needs a tensor for each of the ", ranks, " ranks, but got ",
      list.size());
  for (const at::Tensor& tensor : list) {
    checkLike(op, tensor, model);
  }
}

void checkElements(std::string_view op, const char* role, const at::Tensor& tensor, int64_t count) {
  TORCH_CHECK_VALUE(
      tensor.numel() == count, op, " needs ", count, " elements in ", role, ", but got ",
      describe(tensor));
}

int checkRank(std::string_view op, int64_t rank, int ranks) {
  TORCH_CHECK_VALUE(
      rank >= 0 && rank < ranks, op, " got the invalid rank ", rank, " in a group of ", ranks);
  return static_cast<int>(rank);
}

std::string describe(const at::Tensor& tensor) {
  return c10::str(c10::getDtypeNames(tensor.scalar_type()).first, tensor.sizes());
}

std::string describe(const Tensors& tensors) {
  std::string text;
  for (const at::Tensor& tensor : tensors) {
    text += (text.empty() ? "" : ", ") + describe(tensor);
  }
  return "[" + text + "]";
}

} // namespace openreg::distributed

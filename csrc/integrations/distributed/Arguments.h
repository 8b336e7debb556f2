/// NCCL's checks of a call's arguments, with its exception types, and how messages show them.
#pragma once

#include <string>
#include <string_view>

#include "integrations/distributed/HostAccess.h"

namespace openreg::distributed {

/// The only tensor of `list`. torch's signatures still allow several for each process.
template <typename T>
const T& only(const std::vector<T>& list) {
  TORCH_CHECK_VALUE(
      list.size() == 1, "occl takes one tensor in each process, but got ", list.size());
  return list.front();
}

/// Strided, on a device, and of a dtype that NCCL has.
void checkOnDevice(std::string_view op, const at::Tensor& tensor);

/// `checkOnDevice`, and contiguous in some memory format.
void checkContiguous(std::string_view op, const at::Tensor& tensor);

/// `checkOnDevice` for `tensor`, which must have the device and dtype of `model`.
void checkLike(std::string_view op, const at::Tensor& tensor, const at::Tensor& model);

/// `checkLike` for a list with one tensor for each of `ranks`.
void checkList(std::string_view op, const Tensors& list, const at::Tensor& model, int ranks);

void checkSameDevice(std::string_view op, const at::Tensor& tensor, const at::Tensor& model);
void checkElements(std::string_view op, const char* role, const at::Tensor& tensor, int64_t count);
int checkRank(std::string_view op, int64_t rank, int ranks);

/// Such as "float32[2, 3]".
std::string describe(const at::Tensor& tensor);
std::string describe(const Tensors& tensors);

} // namespace openreg::distributed

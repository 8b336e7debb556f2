#include "integrations/distributed/Calls.h"

#include "integrations/distributed/Arguments.h"

namespace openreg::distributed {

Call Calls::begin(
    std::string_view op,
    c10d::OpType type,
    const at::Tensor& model,
    const std::string& shown,
    const std::string& settings) {
  const std::string_view name = op.substr(op.rfind(':') + 1);
  return {
      .op = op,
      .type = type,
      .device = model.device().index(),
      .signature = {
          .text = c10::str(name, "(", shown, settings, ")"),
          .essentials = c10::str(name, settings),
          .details = describe(model)}};
}

Calls::Bytes Calls::withAll(const at::Tensor& tensor) const {
  return Bytes(size, static_cast<int64_t>(tensor.nbytes()));
}

Calls::Bytes Calls::withOne(const at::Tensor& tensor, int peer) const {
  Bytes bytes(size);
  bytes[peer] = static_cast<int64_t>(tensor.nbytes());
  return bytes;
}

Calls::Bytes Calls::withEach(const Tensors& tensors) {
  Bytes bytes;
  for (const at::Tensor& tensor : tensors) {
    bytes.push_back(static_cast<int64_t>(tensor.nbytes()));
  }
  return bytes;
}

at::Tensor Calls::flat(const at::Tensor& tensor) {
  return tensor.as_strided({tensor.numel()}, {1});
}

Tensors Calls::parts(const at::Tensor& tensor, int count) {
  return flat(tensor).tensor_split(count);
}

std::vector<Transfer> Calls::eachRank(const Tensors& tensors) {
  std::vector<Transfer> transfers;
  for (const at::Tensor& tensor : tensors) {
    transfers.push_back({static_cast<int>(transfers.size()), tensor});
  }
  return transfers;
}

} // namespace openreg::distributed

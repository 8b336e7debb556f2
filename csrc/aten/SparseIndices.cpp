// Core calls this stub outside any operator, where no fallback can help, when it checks that a
// sparse tensor's indices are coalesced, as `torch.load` does.
#include <ATen/core/Tensor.h>
#include <ATen/native/DispatchStub.h>

namespace at::native {

/// The position of each column of `indices` in a contiguous tensor of `shape`.
static Tensor flattenOnDevice(const Tensor& indices, c10::IntArrayRef shape) {
  Tensor positions = indices[0].clone();
  for (int64_t dim = 1; dim < indices.size(0); ++dim) {
    positions.mul_(shape[dim]).add_(indices[dim]);
  }
  return positions;
}

// The symbol is exported, but the header that declares it is not installed.
DECLARE_DISPATCH(decltype(&flattenOnDevice), flatten_indices_stub)
REGISTER_PRIVATEUSE1_DISPATCH(flatten_indices_stub, &flattenOnDevice)

} // namespace at::native

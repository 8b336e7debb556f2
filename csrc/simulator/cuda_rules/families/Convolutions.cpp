#include "simulator/cuda_rules/families/Convolutions.h"

#include <ATen/Context.h>
#include <c10/util/env.h>

#include "simulator/cuda_rules/Refusals.h"
#include "simulator/cuda_rules/families/Products.h"

namespace openreg::rules {
namespace {

/// cuDNN reads this limit, in MiB.
size_t largestCudnnWorkspace() {
  static const std::optional<std::string> limit = c10::utils::get_env("CUDNN_CONV_WSCAP_DBG");
  return limit ? std::strtoul(limit->c_str(), nullptr, 10) << 20U : SIZE_MAX;
}

/// A convolution in one dimension is one of images that have a single row.
Tensor asImages(const Tensor& tensor) {
  return tensor.dim() == 3 ? tensor.unsqueeze(2) : tensor;
}

} // namespace

Convolution::Convolution(
    const Tensor& input,
    const Tensor& weight,
    c10::IntArrayRef stride,
    bool isTransposed,
    c10::IntArrayRef outputPadding,
    int64_t groups)
    : input_(input),
      weight_(weight),
      groups_(groups),
      isTransposed_(isTransposed),
      isDepthwise_(!isTransposed && groups > 1 && weight.size(1) == 1),
      usesCudnn_(at::globalContext().userEnabledCuDNN()) {
  usesCudnn_ &= !hasDtype(input, {BFloat16}) || has(Feature::Bfloat16);
  for (size_t dim = 0; isTransposed && dim < outputPadding.size(); ++dim) {
    usesCudnn_ &= outputPadding[dim] < stride[std::min(dim, stride.size() - 1)];
  }
  const bool hasFormats = input.dim() > 3 || !isDepthwise_;
  if (usesCudnn_ && hasFormats && input.dim() == weight.dim() && !hasDtype(input, {Double})) {
    const at::MemoryFormat ofWeight = asImages(weight).suggest_memory_format();
    const at::MemoryFormat ofInput = asImages(input).suggest_memory_format();
    format_ = ofWeight != at::MemoryFormat::Contiguous ? ofWeight : ofInput;
  }
}

DimensionOrder Convolution::layout() const {
  return format_ == at::MemoryFormat::Contiguous ? rowMajor() : order({1});
}

size_t Convolution::copyOf(const Tensor& tensor) const {
  if (!usesCudnn_ && !isDepthwise_ && groups_ > 1) { // torch's own kernels take a group at a time.
    return tensor.nbytes() / groups_;
  }
  return contiguousCopy(asImages(tensor), format_);
}

Temporaries Convolution::workspace(const Tensor& output) const {
  const int64_t window = weight_.numel() / (weight_.size(0) * weight_.size(1));
  if (isDepthwise_ || (usesCudnn_ && window == 1)) {
    return {};
  }
  if (!usesCudnn_) { // Each sample is unfolded into a matrix, with a column for each window.
    const Tensor& windows = isTransposed_ ? input_ : output;
    const int64_t columns = windows.numel() / (windows.size(0) * windows.size(1));
    return listOf(weight_.size(1) * window * columns * weight_.itemsize(), cublasWorkspace());
  }
  // Tensor cores read channels last, so for another layout all three tensors are transposed.
  const size_t size = input_.nbytes() + weight_.nbytes() + output.nbytes();
  const bool transposes =
      format_ == at::MemoryFormat::Contiguous && size <= largestCudnnWorkspace();
  return listOf(Temporary(onlyIf(transposes, size), Temporary::Kind::Optional));
}

} // namespace openreg::rules

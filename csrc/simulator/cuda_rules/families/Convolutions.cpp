#include "simulator/cuda_rules/families/Convolutions.h"

#include <ATen/Context.h>
#include <c10/util/env.h>

#include "aten/fallback/Arguments.h"
#include "aten/fallback/Chain.h"
#include "runtime/handlers/StartObserver.h"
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

/// The CPU's result of a transposed convolution in three dimensions keeps a storage of the input's
/// size, if that is larger. cuDNN's does not.
struct TightResults final : FallbackHandler, StartObserver {
  TightResults() : FallbackHandler(Tier::Strides) {}

  void onStart() override {
    if (profile().card != nullptr) {
      fallbackHandlers.attach(*this);
    }
  }

  FallbackStep stepFor(const c10::OperatorHandle& op) override {
    const std::string& name = op.schema().name();
    const bool isConvolution = name == "aten::convolution" || name == "aten::_convolution";
    return isConvolution && op.schema().overload_name().empty() ? convolve : nullptr;
  }

  static void convolve(const HostCall& call, Next next) {
    const auto argument = [&](const char* name) {
      return *findArgument(call.op, call.stack, name);
    };
    const Tensor input = argument("input").toTensor();
    const Tensor weight = argument("weight").toTensor();
    if (input.dim() != 5 || weight.dim() != 5 || !argument("transposed").toBool()) {
      next();
      return;
    }
    const c10::DimVector stride = argument("stride").toDimVector();
    const c10::DimVector outputPadding = argument("output_padding").toDimVector();
    const int64_t groups = argument("groups").toInt();
    next();
    const Tensor& result = call.stack.back().toTensor();
    if (result.storage().nbytes() > result.nbytes() &&
        Convolution(input, weight, stride, true, outputPadding, groups).usesCudnn()) {
      call.stack.back() = result.clone();
    }
  }
};

const bool tightResultsAreAttached = startObservers.attach(*new TightResults());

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

DimensionOrder Convolution::weightGradientLayout() const {
  return isInputMistaken() ? rowMajor() : layout();
}

Temporaries Convolution::forward(const Tensor& bias, const Tensor& output) const {
  const size_t weightCopy = contiguousCopy(asImages(weight_), format_);
  if (usesCudnn_ || !isTransposed_) {
    return listOf(inputCopies(), weightCopy, workspace(output));
  }
  // In three dimensions, each group's result starts with its input's size and keeps that storage.
  const bool hasSpareRoom = isSplit() && input_.dim() == 5 && input_.numel() > output.numel();
  const size_t onesForBias = output.nbytes() / (output.size(0) * output.size(1));
  return listOf(
      inputCopies(), weightCopy, hasSpareRoom ? input_.nbytes() - output.nbytes() : 0,
      onlyIf(bias.defined(), onesForBias), workspace(output));
}

Temporaries Convolution::backward(const Tensor& gradOutput, const Tensor& gradInput) const {
  if (!isInputMistaken()) {
    return listOf(copyOf(gradOutput), inputCopies(), workspace(gradOutput));
  }
  // The gradient is made contiguous, and then channels last again for the input's gradient.
  const Tensor images = asImages(gradOutput);
  const bool fitsBoth = images.is_contiguous() && images.is_contiguous(format_);
  return listOf(
      contiguousCopy(images), onlyIf(gradInput.defined() && !fitsBoth, images.nbytes()),
      workspace(gradOutput));
}

bool Convolution::isInputMistaken() const {
  if (format_ == at::MemoryFormat::Contiguous || isDepthwise_) {
    return false;
  }
  const Tensor images = asImages(input_);
  return images.is_contiguous() && images.is_contiguous(format_) &&
      images.suggest_memory_format() == at::MemoryFormat::Contiguous;
}

size_t Convolution::copyOf(const Tensor& images) const {
  if (!isSplit()) {
    return contiguousCopy(asImages(images), format_);
  }
  // A group's channels are contiguous only in a batch of one.
  return onlyIf(images.size(0) > 1 || !images.is_contiguous(), images.nbytes() / groups_);
}

Temporaries Convolution::inputCopies() const {
  if (!isSplit()) {
    return listOf(copyOf(input_));
  }
  // The whole input is made contiguous before it is split.
  return listOf(contiguousCopy(input_), onlyIf(input_.size(0) > 1, input_.nbytes() / groups_));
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

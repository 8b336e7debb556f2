/// For the rules of convolutions.
#pragma once

#include "simulator/cuda_rules/Layouts.h"
#include "simulator/cuda_rules/Temporaries.h"

namespace openreg::rules {

class Convolution {
 public:
  Convolution(
      const Tensor& input,
      const Tensor& weight,
      c10::IntArrayRef stride,
      bool isTransposed,
      c10::IntArrayRef outputPadding,
      int64_t groups);

  bool usesCudnn() const {
    return usesCudnn_;
  }

  /// Whether it is computed a group at a time.
  bool isSplit() const {
    return !usesCudnn_ && !isDepthwise_ && groups_ > 1;
  }

  /// Of the result, and of the input's gradient.
  DimensionOrder layout() const;
  DimensionOrder weightGradientLayout() const;

  /// What each direction takes, besides its results.
  Temporaries forward(const Tensor& bias, const Tensor& output) const;
  Temporaries backward(const Tensor& gradOutput, const Tensor& gradInput) const;

 private:
  /// The backward takes its format from the input. One of a single channel fits both formats, and
  /// passes for contiguous although the weight is channels last.
  bool isInputMistaken() const;

  /// What the kernel copies of an input or a gradient that is not in its memory format.
  size_t copyOf(const Tensor& images) const;
  Temporaries inputCopies() const;

  /// Of cuDNN, which is an estimate, or of torch's own kernels. `output` has the result's shape.
  Temporaries workspace(const Tensor& output) const;

  const Tensor& input_;
  const Tensor& weight_;
  int64_t groups_;
  bool isTransposed_;
  bool isDepthwise_;
  bool usesCudnn_;
  at::MemoryFormat format_ = at::MemoryFormat::Contiguous;
};

} // namespace openreg::rules

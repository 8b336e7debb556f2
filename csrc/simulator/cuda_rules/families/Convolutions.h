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

  /// Of the result, and of both gradients.
  DimensionOrder layout() const;

  /// What the kernel copies of a tensor that is not in its memory format.
  size_t copyOf(const Tensor& tensor) const;

  /// Of cuDNN, which is an estimate, or of torch's own kernels. `output` has the result's shape.
  Temporaries workspace(const Tensor& output) const;

 private:
  const Tensor& input_;
  const Tensor& weight_;
  int64_t groups_;
  bool isTransposed_;
  bool isDepthwise_;
  bool usesCudnn_;
  at::MemoryFormat format_ = at::MemoryFormat::Contiguous;
};

} // namespace openreg::rules

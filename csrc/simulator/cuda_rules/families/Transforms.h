/// For the rules of Fourier transforms.
#pragma once

#include "simulator/cuda_rules/Layouts.h"
#include "simulator/cuda_rules/Temporaries.h"

namespace openreg::rules {

/// cuFFT transforms at most three dimensions at once, with all others as one batch. So a transform
/// is a series of passes, each of which may copy its input, and leaves its dimensions innermost.
struct Transform {
  DimensionOrder layout; ///< Of the result.
  Temporaries temporaries; ///< Without cuFFT's own workspace.
};

Transform complexToComplex(const Tensor& input, c10::IntArrayRef dims);
Transform realToComplex(const Tensor& input, c10::IntArrayRef dims, const Tensor& result);
Transform complexToReal(const Tensor& input, c10::IntArrayRef dims);

} // namespace openreg::rules

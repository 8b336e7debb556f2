/// For the rules of reductions and scans.
#pragma once

#include "simulator/cuda_rules/Temporaries.h"

namespace openreg::rules {

/// An empty list stands for every dimension.
using Dimensions = c10::DimVector;

inline Dimensions along(const Dimensions& dims) {
  return dims;
}

inline Dimensions along(std::optional<int64_t> dim) {
  return dim ? Dimensions{*dim} : Dimensions();
}

/// Of a batch of images.
Dimensions allButChannels(const Tensor& images);

/// A long reduction is shared among blocks, which meet in a buffer and count their arrivals.
/// `stateSize` is the size of one partial result.
Temporaries reductionBuffers(const Tensor& input, const Dimensions& dims, size_t stateSize);

/// The same for adding up the rows of a contiguous matrix.
Temporaries columnSums(int64_t rows, int64_t columns, size_t stateSize);

/// An input past 2 GiB is reduced in parts. Between them, the partial results wait in a buffer if
/// `result` is too narrow for them.
size_t wideResults(const Tensor& input, const Tensor& result, size_t stateSize);

/// The same for a sum into `result`. Its input is first converted to the dtype of that, unless the
/// kernel can widen it.
Temporaries summation(const Tensor& input, const Dimensions& dims, const Tensor& result);

/// A scan reads a contiguous tensor of the result's dtype. cub does one that is a single line.
Temporaries scan(const Tensor& input, int64_t dim, const Tensor& result);

/// Such a group norm needs no scale and shift for each channel.
inline bool isPlainNormalization(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return !weight.defined() && !bias.defined() && input.is_contiguous();
}

/// The float32 sums that blocks of rows leave for a normalization's weight, if the rows are many.
size_t partialWeightGradient(const Tensor& input, const Tensor& weightGradient);

} // namespace openreg::rules

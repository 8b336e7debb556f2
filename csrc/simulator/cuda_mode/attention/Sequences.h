/// Cuts a `Problem` on the CPU into batches whose sequences have equal lengths.
#pragma once

#include <vector>

#include "simulator/cuda_mode/attention/Problem.h"

namespace openreg::attention {

/// A whole dense batch, or one sequence of any other. It gives views of the problem's tensors, as
/// (batch, heads, tokens, ...).
class Sequences {
 public:
  static std::vector<Sequences> of(const Problem& problem);

  /// For the query, the output, or a gradient of either.
  Tensor queryRows(const Tensor& tensor) const;
  /// For the key, the value, or a gradient of either. Of a paged cache it is a copy.
  Tensor keyRows(const Tensor& tensor) const;
  /// For a tensor that is laid out as `Outputs::logSumExp`.
  Tensor statistics(const Tensor& tensor) const;
  /// For one that starts with (batch, heads), and broadcasts if it has one row.
  Tensor batchRows(const Tensor& tensor) const;

  int64_t first = 0; ///< Its place in the batch.
  int64_t count = 1;
  int64_t queries = 0;
  int64_t keys = 0;

 private:
  int64_t queryStart_ = 0;
  int64_t keyStart_ = 0;
  int64_t keyRow_ = 0;
  Tensor pages_;
};

} // namespace openreg::attention

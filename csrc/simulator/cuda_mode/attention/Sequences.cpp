#include "simulator/cuda_mode/attention/Sequences.h"

#include <ATen/ceil_div.h>

namespace openreg::attention {
namespace {

int64_t entryOf(const Tensor& integers, int64_t index) {
  return integers.select(0, index).item<int64_t>();
}

/// A dense batch takes the whole of each tensor, and is spared the views.
Tensor partOf(const Tensor& tensor, int64_t dim, int64_t start, int64_t length) {
  return start == 0 && length == tensor.size(dim) ? tensor : tensor.narrow(dim, start, length);
}

} // namespace

std::vector<Sequences> Sequences::of(const Problem& problem) {
  const bool isPacked = problem.queryStarts.defined();
  const bool isCached =
      problem.keyLengths.defined() || problem.cacheRows.defined() || problem.blockTable.defined();
  if (!isPacked && !isCached) {
    Sequences all;
    all.count = problem.query.size(0);
    all.queries = problem.query.size(1);
    all.keys = problem.key.size(1);
    return {all};
  }

  std::vector<Sequences> each(isPacked ? problem.queryStarts.numel() - 1 : problem.query.size(0));
  for (int64_t index = 0; index < std::ssize(each); ++index) {
    Sequences& one = each[index];
    one.first = index;
    one.queryStart_ = isPacked ? entryOf(problem.queryStarts, index) : 0;
    one.queries = isPacked ? entryOf(problem.queryStarts, index + 1) - one.queryStart_
                           : problem.query.size(1);
    one.keyRow_ = problem.cacheRows.defined() ? entryOf(problem.cacheRows, index) : index;
    if (problem.blockTable.defined()) {
      one.pages_ = problem.blockTable.select(0, index);
      one.keys = one.pages_.numel() * problem.key.size(1);
    } else {
      one.keys = problem.key.size(-3);
    }
    if (problem.keyStarts.defined()) {
      const int64_t start = entryOf(problem.keyStarts, index);
      one.keys = entryOf(problem.keyStarts, index + 1) - start;
      one.keyStart_ = problem.key.dim() == 3 ? start : 0;
    }
    if (problem.keyLengths.defined()) {
      one.keys = entryOf(problem.keyLengths, index);
    }
    if (problem.keyPaddings.defined()) {
      const int64_t padding = entryOf(problem.keyPaddings, index);
      one.keyStart_ += padding;
      one.keys -= padding;
    }
    TORCH_CHECK(
        one.queries >= 0 && one.keys >= 0, "In attention, sequence ", index, " has ", one.queries,
        " queries and ", one.keys, " keys. Cumulative lengths must not decrease.");
  }
  return each;
}

Tensor Sequences::queryRows(const Tensor& tensor) const {
  const Tensor rows =
      tensor.dim() == 3 ? tensor.narrow(0, queryStart_, queries).unsqueeze(0) : batchRows(tensor);
  return swapHeadsAndTokens(rows);
}

Tensor Sequences::keyRows(const Tensor& tensor) const {
  Tensor rows = tensor;
  if (pages_.defined()) {
    const int64_t used = at::ceil_div(keyStart_ + keys, tensor.size(1));
    rows = tensor.index_select(0, pages_.narrow(0, 0, used)).flatten(0, 1);
  }
  rows = rows.dim() == 3 ? rows.unsqueeze(0) : partOf(rows, 0, keyRow_, count);
  return swapHeadsAndTokens(partOf(rows, 1, keyStart_, keys));
}

Tensor Sequences::statistics(const Tensor& tensor) const {
  return tensor.dim() == 2 ? tensor.narrow(1, queryStart_, queries).unsqueeze(0)
                           : batchRows(tensor).narrow(2, 0, queries);
}

Tensor Sequences::batchRows(const Tensor& tensor) const {
  return tensor.size(0) == 1 || tensor.size(0) == count ? tensor : tensor.narrow(0, first, count);
}

} // namespace openreg::attention

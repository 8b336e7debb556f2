// `cat`: an operator that takes a list, and whose `meta` has worked out which path can serve it.
#include <ATen/Parallel.h>

#include <cstring>

#include "native/Operators.h"
#include "native/minimal/Factory.h"
#include "runtime/Launch.h"
#include "runtime/Window.h"

namespace openreg::native {
namespace {

/// The result is a matrix of bytes, to each row of which every input gives one run.
struct Run {
  const char* first;
  int64_t size;
};

void launchRuns(const at::ITensorListRef& tensors, int64_t dim, const at::Tensor& out) {
  checkedExtent(out);
  const int64_t step = out.stride(dim) * out.element_size();
  const int64_t rowSize = out.size(dim) * step;
  c10::SmallVector<Run, 4> runs;
  c10::SmallVector<const at::TensorBase*, 4> reads;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.numel() > 0) {
      checkedExtent(tensor);
      reads.push_back(&tensor);
      runs.push_back(
          {toWindow(static_cast<const char*>(tensor.const_data_ptr())), tensor.size(dim) * step});
    }
  }
  launch(
      {"aten::cat", reads, {&out}}, currentStream(),
      [runs = std::move(runs), rowSize, rows = static_cast<int64_t>(out.nbytes()) / rowSize,
       result = toWindow(static_cast<char*>(out.mutable_data_ptr()))] {
        // Threads share the bytes, not the rows, of which there may be only one.
        constexpr int64_t kGrain = 1 << 18;
        at::parallel_for(0, rows * rowSize, kGrain, [&](int64_t begin, int64_t end) {
          for (int64_t row = begin / rowSize, at = row * rowSize; at < end; ++row) {
            for (const Run& run : runs) {
              const int64_t from = std::max(at, begin);
              if (const int64_t size = std::min(at + run.size, end) - from; size > 0) {
                std::memcpy(result + from, run.first + (row * run.size) + (from - at), size);
              }
              at += run.size;
            }
          }
        });
      });
}

} // namespace

TORCH_IMPL_FUNC(cat_out)
(const at::ITensorListRef& tensors,
 int64_t dim,
 int64_t /*valid*/,
 bool allContiguous,
 bool allSameDtype,
 bool /*allSameSizesAndStrides*/,
 at::MemoryFormat /*format*/,
 const at::Tensor& out) {
  if (out.numel() == 0) {
    return;
  }
  // A dimension of size 1 may have any stride.
  if (allContiguous && allSameDtype && out.size(dim) > 1) {
    launchRuns(tensors, dim, out);
    return;
  }
  int64_t offset = 0;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.numel() > 0) {
      out.narrow(dim, offset, tensor.size(dim)).copy_(tensor);
      offset += tensor.size(dim);
    }
  }
}

} // namespace openreg::native

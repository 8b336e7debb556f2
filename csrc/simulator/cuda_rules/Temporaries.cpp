#include "simulator/cuda_rules/Temporaries.h"

#include <ATen/Context.h>
#include <ATen/ceil_div.h>

#include <bit>
#include <numeric>

#include "simulator/cards/Card.h"

namespace openreg::rules {

size_t matrixCopy(const Tensor& matrix) {
  const auto hasLines = [&](int64_t along, int64_t across) {
    return (matrix.stride(along) == 1 || matrix.size(along) == 1) &&
        (matrix.stride(across) >= matrix.size(along) || matrix.size(across) == 1);
  };
  return matrix.dim() < 2 || hasLines(-1, -2) || hasLines(-2, -1) ? 0 : matrix.nbytes();
}

/// A sum down long columns, such as a bias's gradient, is shared among blocks, which meet in a
/// buffer that has a row for each of their threads. Follows ATen/native/cuda/Reduce.cuh.
size_t reductionBuffer(const Tensor& input, const Tensor& output) {
  const int64_t columns = output.numel();
  const int64_t rows = input.numel() / std::max<int64_t>(columns, 1);
  if (!input.is_contiguous() || columns <= 1 || rows <= 1 || output.size(-1) != input.size(-1) ||
      (output.size(0) == input.size(0) && output.size(0) > 1)) {
    return 0;
  }
  constexpr int64_t kWarp = 32;
  const auto floor2 = [](int64_t n) { return static_cast<int64_t>(std::bit_floor<uint64_t>(n)); };
  const int64_t columnsPerThread = std::gcd<int64_t>(columns, 4);
  const int64_t threadsPerBlock = 512 / columnsPerThread;
  const int64_t widestBlock = floor2(columns / columnsPerThread);
  const int64_t height = std::min(floor2(rows), threadsPerBlock / std::min(widestBlock, kWarp));
  const int64_t width = std::min(widestBlock, threadsPerBlock / height);
  const int64_t rowsPerThread = at::ceil_div(rows, height);
  const int64_t blocks = at::ceil_div(columns / columnsPerThread, width);
  const Card& card = cards::cardOrDefault();
  const int64_t residentBlocks =
      card.multiProcessorCount * (card.maxThreadsPerMultiProcessor / (width * height));
  if (rowsPerThread < 256 || blocks > residentBlocks) {
    return 0;
  }
  const int64_t blocksPerColumn = std::clamp(
      at::ceil_div(residentBlocks, blocks), at::ceil_div<int64_t>(rowsPerThread, 256),
      at::ceil_div<int64_t>(rowsPerThread, 16));
  const size_t sumSize = std::max<size_t>(output.itemsize(), 4);
  return blocksPerColumn > 1 ? sumSize * columns * blocksPerColumn * width * columnsPerThread : 0;
}

size_t radixSortLength(const Tensor& input, int64_t dim) {
  const int64_t length = input.dim() == 0 ? 1 : input.size(dim);
  if (length <= 4096) {
    return 0;
  }
  return length >= 1'000'000 ? length : input.numel(); // Very long lines go one by one.
}

at::MemoryFormat convolutionFormat(const Tensor& input, const Tensor& weight) {
  if (input.dim() != weight.dim()) {
    return at::MemoryFormat::Contiguous;
  }
  const at::MemoryFormat ofWeight = weight.suggest_memory_format();
  return ofWeight != at::MemoryFormat::Contiguous ? ofWeight : input.suggest_memory_format();
}

/// Tensor cores read channels last, so for other layouts the workspace holds a transposed copy of
/// the input, the weight and the output. A kernel of one element needs none, nor does a depthwise
/// one.
Temporary cudnnWorkspace(
    const Tensor& input, const Tensor& weight, const Tensor& output, int64_t groups) {
  const bool isDepthwise = groups > 1 && weight.size(1) == 1;
  const bool isPointwise = weight.numel() == weight.size(0) * weight.size(1);
  const bool transposes = at::globalContext().userEnabledCuDNN() && !isDepthwise && !isPointwise &&
      convolutionFormat(input, weight) == at::MemoryFormat::Contiguous;
  return Temporary(
      transposes ? input.nbytes() + weight.nbytes() + output.nbytes() : 0,
      Temporary::Kind::Optional);
}

} // namespace openreg::rules

#include "simulator/cuda_rules/families/Reductions.h"

#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/ceil_div.h>

#include <bit>
#include <numeric>

#include "simulator/cards/Card.h"
#include "simulator/cuda_rules/Layouts.h"

namespace openreg::rules {
namespace {

constexpr int64_t kWarp = 32;
constexpr int64_t kMostPerThread = 256;
constexpr int64_t kFewestPerThread = 16;

/// A reduction as its kernel sees it.
struct ReductionShape {
  int64_t outputs = 1;
  int64_t inputs = 1; ///< For each output.
  bool isAlongMemory = true; ///< Whether the innermost dimension is reduced.
  bool isOneRun = true; ///< Whether the reduced dimensions are neighbours in memory.
  int64_t innermost = 1; ///< The length of the innermost run of dimensions that are all kept.
};

ReductionShape shapeOf(const Tensor& input, const Dimensions& dims) {
  auto isReduced = at::dim_list_to_bitset(dims, input.dim());
  if (dims.empty()) {
    isReduced.set();
  }
  ReductionShape shape;
  bool wasReduced = false;
  const DimensionOrder order = like(input);
  for (auto dim = order.rbegin(); dim != order.rend(); ++dim) {
    const int64_t size = input.size(*dim);
    if (size == 1) {
      continue;
    }
    if (isReduced[*dim]) {
      shape.isOneRun &= shape.inputs == 1 || wasReduced;
      shape.inputs *= size;
    } else {
      if (shape.inputs == 1) {
        shape.isAlongMemory = false;
        shape.innermost *= size;
      }
      shape.outputs *= size;
    }
    wasReduced = isReduced[*dim];
  }
  return shape;
}

int64_t floorToPowerOfTwo(int64_t value) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(value, 1)));
}

/// The launch is chosen as in ATen/native/cuda/Reduce.cuh.
Temporaries buffersFor(const ReductionShape& shape, size_t stateSize) {
  const int64_t outputsPerThread = shape.isAlongMemory ? 1 : std::gcd<int64_t>(shape.innermost, 4);
  const int64_t inputsPerLoad = shape.isOneRun && shape.inputs >= 128 ? 4 : 1;
  const int64_t across =
      shape.isAlongMemory ? shape.inputs / inputsPerLoad : shape.outputs / outputsPerThread;
  const int64_t down = shape.isAlongMemory ? shape.outputs : shape.inputs;

  const int64_t mostThreads = 512 / outputsPerThread;
  const int64_t widest = std::min(floorToPowerOfTwo(across), mostThreads);
  const int64_t height = std::min(floorToPowerOfTwo(down), mostThreads / std::min(widest, kWarp));
  const int64_t width = std::min(widest, mostThreads / height);

  const int64_t perThread = at::ceil_div(shape.inputs, height * (shape.isAlongMemory ? width : 1));
  const int64_t blocks = shape.isAlongMemory ? shape.outputs : at::ceil_div(across, width);
  const Card& card = cards::cardOrDefault();
  const int64_t residentBlocks =
      card.multiProcessorCount * (card.maxThreadsPerMultiProcessor / (width * height));
  if (perThread < kMostPerThread || blocks > residentBlocks) {
    return {};
  }
  const int64_t blocksPerOutput = std::clamp(
      at::ceil_div(residentBlocks, blocks), at::ceil_div(perThread, kMostPerThread),
      at::ceil_div(perThread, kFewestPerThread));
  if (blocksPerOutput == 1) {
    return {};
  }
  const int64_t statesPerBlock = shape.isAlongMemory ? 1 : width * outputsPerThread;
  return listOf(stateSize * shape.outputs * blocksPerOutput * statesPerBlock, blocks * sizeof(int));
}

} // namespace

Dimensions allButChannels(const Tensor& images) {
  Dimensions dims(images.dim());
  std::iota(dims.begin(), dims.end(), 0);
  dims.erase(dims.begin() + 1);
  return dims;
}

Temporaries reductionBuffers(const Tensor& input, const Dimensions& dims, size_t stateSize) {
  const bool isShort = input.numel() < kMostPerThread * kFewestPerThread;
  return isShort ? Temporaries() : buffersFor(shapeOf(input, dims), stateSize);
}

Temporaries columnSums(int64_t rows, int64_t columns, size_t stateSize) {
  if (rows == 0 || columns == 0) {
    return {};
  }
  return buffersFor(
      {.outputs = columns, .inputs = rows, .isAlongMemory = false, .innermost = columns},
      stateSize);
}

size_t wideResults(const Tensor& input, const Tensor& result, size_t stateSize) {
  const bool isSplit =
      input.numel() > result.numel() && input.nbytes() - input.itemsize() >= INT32_MAX;
  return onlyIf(isSplit && stateSize > result.itemsize(), result.numel() * stateSize);
}

Temporaries summation(const Tensor& input, const Dimensions& dims, const Tensor& result) {
  const bool isWidened = hasDtype(input, {Half, BFloat16}) && hasDtype(result, {Float});
  return listOf(
      onlyIf(!isWidened, castCopy(input, result.scalar_type())),
      wideResults(input, result, sumSize(result)), reductionBuffers(input, dims, sumSize(result)));
}

Temporaries scan(const Tensor& input, int64_t dim, const Tensor& result) {
  if (input.dim() == 0) {
    return {};
  }
  const size_t state = result.itemsize() >= 8 ? kWideScanState : kScanState;
  return listOf(
      castCopy(input, result.scalar_type()), onlyIf(!input.is_contiguous(), result.nbytes()),
      onlyIf(input.size(dim) == input.numel(), state + input.numel() / 256));
}

size_t partialWeightGradient(const Tensor& input, const Tensor& weightGradient) {
  if (!weightGradient.defined() || weightGradient.numel() == 0) {
    return 0;
  }
  const int64_t columns = weightGradient.numel();
  const int64_t rows = input.numel() / columns;
  const bool isTall =
      rows > 65536 && columns / kWarp < cards::cardOrDefault().multiProcessorCount / 2;
  const int64_t blocks = std::min(at::ceil_div(rows, kWarp), 32768 / at::ceil_div(columns, kWarp));
  return onlyIf(isTall, blocks * columns * sumSize(input));
}

} // namespace openreg::rules
